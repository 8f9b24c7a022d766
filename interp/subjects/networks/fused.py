"""The adapter that has the fused kernel make a pass, wherever it can. That is several times faster than torch."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property

import torch
from jaxtyping import Float, Int
from torch import Tensor

from interp.model.engines.fused.engine import FusedEngine
from interp.model.engines.fused.structures import Action, KernelTap, Place, place
from interp.model.weights import flatten
from interp.subjects.networks.adapter import Adapter, Pass, Resume
from interp.subjects.networks.edits import PasteLinks, Reading, Writing
from interp.subjects.networks.plain import Logits, PlainAdapter, Taps
from interp.subjects.networks.sites import Kind, Site
from interp.task.encoded import Tokens

_PLACES = {
    Kind.INPUT: Place.STREAM_IN,
    Kind.STREAM_IN: Place.STREAM_IN,
    Kind.HEAD: Place.HEADS,
    Kind.STREAM_MID: Place.STREAM_MID,
    Kind.NEURON: Place.NEURONS,
    Kind.MLP: Place.MLP,
    Kind.STREAM_OUT: Place.STREAM_OUT,
}


@dataclass(frozen=True, eq=False)
class FusedAdapter(PlainAdapter):
    """Gradients, other sites and other edits are left to torch."""

    resumes_at = (Kind.STREAM_IN, Kind.HEAD, Kind.STREAM_MID, Kind.STREAM_OUT)

    @cached_property
    def _engine(self) -> FusedEngine:
        return FusedEngine(self.spec, self.layout, "cpu")

    @cached_property
    def _flat(self) -> Float[Tensor, "parameter"]:
        return flatten(self._engine.parameters, self.weights).float()

    def forward(self, asked: Pass) -> Float[Tensor, "problem position token"] | None:
        if not self._can_make(asked):
            return self._resumed_in_torch(asked, asked.resume) if asked.resume else super().forward(asked)
        (problems, length), logits = asked.tokens.shape, None
        in_order = sorted(asked.resume.taps if asked.resume else asked.taps, key=lambda tap: tap.site.turn)
        taps = [self._translated(data, length) for tap in in_order for data in tap.as_data or ()]
        if asked.stop is None:
            at = range(length) if asked.at is None else asked.at
            logits = torch.empty(problems, len(at), self.anatomy.vocabulary, dtype=torch.float32)
            taps.append(KernelTap(place(self.spec.layers), Action.READ, logits, at))
        start, position = -1, 0
        if resume := asked.resume:
            start, position = _place(resume.site), min(resume.position, *(asked.at or [0]))
            taps = [*self._unedited_start(resume, position, length), *taps, *self._unedited_earlier(resume, position)]
        self._engine.run(self._flat, asked.tokens, self._engine.labels(asked.tokens), taps, start, position)
        return logits

    def choices(self, tokens: Tokens, first: int) -> Int[Tensor, "problem query"]:
        return self._engine.choices(self._flat, tokens, first)

    def _resumed_in_torch(self, asked: Pass, resume: Resume) -> Logits | None:
        """The plain pass from one edited stream on, which is what the search for a direction needs."""
        site, first, last = resume.site, resume.site.layer or 0, self.spec.layers - 1
        if site.kind is Kind.HEAD or asked.at is None or any(tap.site != site for tap in resume.taps):
            return super().forward(asked)
        stream, no_taps = Taps(resume.taps)(site.kind, first, resume.unedited.at(site, self.device)), Taps([])
        for layer in range(first, last + 1):
            if layer > first or site.kind is Kind.STREAM_IN:
                stream = stream + self.attention(layer, self.norm(f"blocks.{layer}.ln1", stream), no_taps)
            if layer == last:  # Nothing after the last attention reads another position.
                stream = stream[:, list(asked.at)]
            if self.spec.mlp and (layer > first or site.kind is not Kind.STREAM_OUT):
                stream = stream + self.mlp(layer, self.norm(f"blocks.{layer}.ln2", stream), no_taps)
        return self.unembed(stream, no_taps)

    def _can_make(self, asked: Pass) -> bool:
        wants_no_position = asked.at is not None and not asked.at
        if torch.is_grad_enabled() or wants_no_position or any(tap.as_data is None for tap in asked.taps):
            return False
        data = [each for tap in asked.taps for each in tap.as_data or ()]
        return all(isinstance(each, PasteLinks) or each.site.kind in _PLACES for each in data)

    def _translated(self, data: Writing | Reading | PasteLinks, length: int) -> KernelTap:
        if isinstance(data, PasteLinks):
            assert data.pattern is not None
            where, shares = place(data.layer, Place.HEADS), data.links.flatten().tolist()
            values, pattern = data.values.flatten(2).contiguous(), data.pattern.contiguous()
            return KernelTap(where, Action.EXCHANGE_LINKS, values, shares=shares, pattern=pattern)
        site = data.site
        first_feature = site.neuron or (site.head or 0) * self.spec.d_head
        if isinstance(data, Reading):
            positions = range(length) if data.positions is None else data.positions
            room = data.room([len(positions), *self._shape_at(site)]).flatten(2)
            return KernelTap(_place(site), Action.READ, room, positions, first_feature=first_feature)
        action, values = Action.ADD if data.adds else Action.BLEND, data.values.flatten(2)
        values = values if values.stride(2) == 1 else values.clone(memory_format=torch.contiguous_format)
        return KernelTap(_place(site), action, values, [*data.shares], [*data.shares.values()], first_feature)

    def _shape_at(self, site: Site) -> tuple[int, ...]:
        if site.kind is Kind.HEAD:
            return (self.spec.heads, self.spec.d_head) if site.head is None else (self.spec.d_head,)
        if site.kind is Kind.NEURON:
            return (self.spec.d_mlp if site.neuron is None else 1,)
        return (self.spec.d_model,)

    def _unedited_start(self, resume: Resume, position: int, length: int) -> Iterator[KernelTap]:
        """What the pass begins with. Heads add to the stream, so a start there needs that as well."""
        if resume.site.kind is Kind.HEAD:
            yield self._put_back(resume, Site(Kind.STREAM_IN, resume.site.layer), range(position, length))
        yield self._put_back(resume, resume.site, range(position, length))

    def _unedited_earlier(self, resume: Resume, position: int) -> Iterator[KernelTap]:
        """Heads that are run again also read the positions that are not."""
        for layer in range(self.spec.layers if position else 0):
            if _place(resume.site) < place(layer, Place.HEADS):
                yield self._put_back(resume, Site(Kind.STREAM_IN, layer), range(position))

    def _put_back(self, resume: Resume, site: Site, positions: range) -> KernelTap:
        values = resume.unedited.at(site, self.device).flatten(2)
        return KernelTap(_place(site), Action.BLEND, values, positions, [1.0] * len(positions))

    def unmasked(self) -> Adapter:
        return PlainAdapter(**{field.name: getattr(self, field.name) for field in fields(self)}).unmasked()


def _place(site: Site) -> int:
    return place(site.layer or 0, _PLACES[site.kind])
