"""Lesions: break part of a trained model without retraining it.

A lesion shows that this model uses a part. Only retraining shows that the task needs it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Int
from torch import Tensor

from interp.errors import InputError, choose
from interp.subjects.networks.edited import EditedNetwork
from interp.subjects.networks.edits import Activation, Edit, Paste, PasteLinks, Scale, ScaleLinks, Tap
from interp.subjects.networks.network import Network
from interp.subjects.networks.part_names import NamedLinks, NamedSite, read_part
from interp.subjects.networks.sites import Kind, Site
from interp.task.encoded import Shown
from interp.task.hashing import fingerprint, mix

MODES = ("zero", "mean", "resample")
_DONORS, _DONOR_SEED = 128, 2


def lesion(network: Network, parts: Sequence[str], mode: str = "zero") -> Network:
    """`parts` are as a user types them: `L0H1`, `MLP`, `pos`, `L0/future` and so on."""
    if not parts:
        raise InputError("There is nothing to lesion. Name a part, such as L0H0.")
    mode = choose("lesion mode", mode, MODES)
    network.require(Site(Kind.PATTERN, 0))

    def edits_of(whole: Network) -> list[Edit]:
        return [_cut(whole, named, mode) for part in parts for named in read_part(whole, part)]

    name = f"{network.given_name} without {', '.join(parts)} ({mode})"
    return EditedNetwork(name, network, edits_of(network), remake=edits_of)


def scaled(network: Network, parts: Sequence[str], factor: float) -> Network:
    """A graded lesion: these parts' outputs, or these links' weights, are multiplied by `factor`."""
    edits = [_scale(network, named, factor) for part in parts for named in read_part(network, part)]
    return EditedNetwork(network.name, network, edits)


@dataclass(frozen=True)
class _Cut(Edit):
    """An edit that is worked out anew for each batch, since a lesioned model can be asked anything."""

    edit_for: Callable[[Shown], Edit]

    def taps(self, batch: Shown, rows: slice) -> list[Tap]:
        return self.edit_for(batch).taps(batch, slice(None))


def cut_site(network: Network, site: Site, mode: str, position: int | None = None) -> Edit:
    if site.kind is Kind.POSITION_EMBEDDING:
        stand_in = _position_stand_in(network, mode)
    else:
        stand_in = _stand_in(network, site, mode)
    return _Cut(lambda batch: Paste(site, stand_in(batch), NamedSite(site, position).in_batch(batch)))


def _cut(network: Network, part: NamedSite | NamedLinks, mode: str) -> Edit:
    """Zero blocks links. The other modes keep them, but replace the values that they carry."""
    if isinstance(part, NamedSite):
        return cut_site(network, part.site, mode, part.position)
    if mode == "zero":
        return _scale(network, part, 0)
    values, heads = _stand_in(network, Site(Kind.VALUE, part.layer), mode), network.anatomy.heads
    return _Cut(lambda batch: PasteLinks(part.layer, part.in_batch(batch, heads), values(batch)))


def _scale(network: Network, part: NamedSite | NamedLinks, factor: float) -> Edit:
    if isinstance(part, NamedSite):
        return _Cut(lambda batch: Scale(part.site, factor, part.in_batch(batch)))
    return _Cut(lambda batch: ScaleLinks(part.layer, part.in_batch(batch, network.anatomy.heads), factor))


def _prompt_keys(batch: Shown) -> Int[Tensor, "problem"]:
    """A problem's donor follows from its prompt, so it is the same in every batch and decoding step."""
    return fingerprint(batch.tokens[:, : batch.positions.prompt_length])


def _stand_in(network: Network, site: Site, mode: str) -> Callable[[Shown], Activation]:
    """What replaces an activation: zeros, its mean at each position, or another problem's."""
    donors = network.sample(_DONORS, _DONOR_SEED)
    pool = network.read(network.encode(donors[:1] if mode == "zero" else donors), [site])[site]
    if mode == "zero":
        zero = torch.zeros_like(pool[0, 0])
        return lambda batch: zero.expand(len(batch), batch.length, *zero.shape)
    spare = network.layout.length - pool.shape[1]  # A user's tokens may be longer than the donors'.
    pool = torch.cat([pool, *[pool[:, -1:]] * spare], dim=1)
    if mode == "mean":
        pool = pool.mean(0, keepdim=True)
    return lambda batch: pool[_prompt_keys(batch) % len(pool), : batch.length]


def _position_stand_in(network: Network, mode: str) -> Callable[[Shown], Activation]:
    """Position embeddings are the same in every problem, so mean and resample go over positions."""
    embeddings = network.adapter.position_embeddings()
    assert embeddings is not None
    table = embeddings[: network.layout.length - 1]
    if mode == "resample":
        return lambda batch: table[mix(_prompt_keys(batch)[:, None], torch.arange(batch.length)) % len(table)]
    vector = table.mean(0) if mode == "mean" else torch.zeros_like(table[0])
    return lambda batch: vector.expand(len(batch), batch.length, -1)
