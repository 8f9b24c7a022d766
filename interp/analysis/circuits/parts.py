"""The parts of a network, and running it with only some of them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from interp.subjects.networks.edits import Activation, Blend, Edit, Paste, PasteLinks
from interp.subjects.networks.network import Network
from interp.subjects.networks.sites import Kind, Site
from interp.task import sampling
from interp.task.encoded import Encoded
from interp.task.problems import Problems


@dataclass(frozen=True)
class Part:
    """An MLP at one position; or one attention link, by which a head at `position` reads `key`."""

    site: Site
    position: int
    key: int | None = None


@dataclass(frozen=True, eq=False)
class Gates:
    """For each part, how far it is replaced: from 0, kept, to 1."""

    links: Float[Tensor, "layer query head key"]
    mlps: Float[Tensor, "layer position"]

    def of(self, part: Part) -> Float[Tensor, ""]:
        if part.key is None:
            return self.mlps[part.site.layer, part.position]
        return self.links[part.site.layer, part.position, part.site.head, part.key]


class Trial:
    """Some problems, each with an unrelated donor. A part that is left out gives what it gave on the donor.

    This is resample ablation.
    """

    def __init__(self, network: Network, problems: Problems, columns: Sequence[int]) -> None:
        self.network, self.problems, self.columns = network, problems, list(columns)
        self.donors = problems[torch.randperm(len(problems), generator=sampling.generator(0))]
        self.encoded = self._encode(problems)
        self.queries = [self.encoded.positions.queries[column] for column in columns]
        self.right = self.encoded.targets[:, self.columns]
        self.intact = self.choices([])

    def _encode(self, problems: Problems) -> Encoded:
        """Only digits are judged, so the token that predicts the end is left off."""
        encoded = self.network.encode(problems)
        return encoded.up_to(max(encoded.positions.queries)) if self.network.causal else encoded

    @cached_property
    def donated(self) -> dict[Site, Activation]:
        sites = self.network.anatomy.in_each_layer(Kind.VALUE, Kind.SCORES, Kind.PATTERN, Kind.HEAD, Kind.MLP)
        return self.network.read(self._encode(self.donors), sites)

    @cached_property
    def parts(self) -> list[Part]:
        length, parts = self.encoded.length, []
        for site in self.network.anatomy.components:
            for position in range(length):
                visible = range(position + 1 if self.network.causal else length)
                parts += [Part(site, position, key) for key in (visible if site.kind is Kind.HEAD else [None])]
        return parts

    def can_matter(self, part: Part) -> bool:
        """Not after the last prediction, nor in the last layer at a position that predicts nothing."""
        if part.site.layer == self.network.anatomy.layers - 1:
            return part.position in self.queries
        return part.position <= max(self.queries) or not self.network.causal

    def gates(self, kept: Collection[Part]) -> Gates:
        anatomy, length = self.network.anatomy, self.encoded.length
        links, mlps = np.ones((anatomy.layers, length, anatomy.heads, length)), np.ones((anatomy.layers, length))
        for part in kept:
            if part.key is None:
                mlps[part.site.layer, part.position] = 0
            else:
                links[part.site.layer, part.position, part.site.head, part.key] = 0
        return Gates(torch.tensor(links, dtype=torch.float32), torch.tensor(mlps, dtype=torch.float32))

    def edits(self, gates: Gates, rows: slice = slice(None), sealed: bool = False) -> list[Edit]:
        """A kept link's weight depends on the other keys, through the softmax. `sealed` replaces their scores too."""
        edits: list[Edit] = []
        for layer in range(self.network.anatomy.layers):
            donated = {site.kind: values[rows] for site, values in self.donated.items() if site.layer == layer}
            if sealed:
                left_out = gates.links[layer].bool().expand_as(donated[Kind.SCORES])
                edits.append(Paste(Site(Kind.SCORES, layer), donated[Kind.SCORES], left_out))
            edits.append(PasteLinks(layer, gates.links[layer], donated[Kind.VALUE], donated[Kind.PATTERN]))
            if Kind.MLP in donated:
                edits.append(Blend(Site(Kind.MLP, layer), donated[Kind.MLP], gates.mlps[layer]))
        return edits

    def choices(self, edits: Sequence[Edit]) -> Int[Tensor, "problem column"]:
        return self.network.run(self.encoded, edits=edits, at=self.queries).logits.argmax(-1)

    def solved(self, kept: Collection[Part], sealed: bool = False) -> Bool[Tensor, "problem"]:
        return (self.choices(self.edits(self.gates(kept), sealed=sealed)) == self.right).all(-1)

    def faithfulness(self, kept: Collection[Part]) -> float:
        """Of the problems that the whole network gets right, the share that these parts do."""
        return self.solved(kept)[(self.intact == self.right).all(-1)].float().mean().item()
