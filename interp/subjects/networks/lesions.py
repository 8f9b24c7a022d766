"""Lesions: break part of a trained model without retraining it.

A lesion shows that this model uses a part. Only retraining shows that the task needs it.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Bool, Int
from torch import Tensor

from interp.errors import InputError, check_range, choose
from interp.subjects.networks.edited import EditedNetwork
from interp.subjects.networks.edits import Activation, BlockLinks, Edit, Links, Paste, PasteLinks, Tap
from interp.subjects.networks.network import Network
from interp.subjects.networks.sites import Kind, Site
from interp.task.encoded import Shown
from interp.task.hashing import fingerprint, mix

MODES = ("zero", "mean", "resample")
_DONORS, _DONOR_SEED = 128, 2

_PART = re.compile(
    r"(?:l(?P<layer>\d+))?(?:h(?P<head>\d+)|(?P<mlp>mlp))?/?"
    r"(?P<links>future|column(?P<column>\d+)|(?P<queries>\d+(?:,\d+)*)to(?P<keys>\d+(?:,\d+)*))?"
)

LinkMask = Callable[[Shown], Bool[Tensor, "query key"]]


def lesion(network: Network, parts: Sequence[str], mode: str = "zero") -> Network:
    """`parts` are as a user types them: `L0H1`, `MLP`, `pos`, `L0/future` and so on."""
    if not parts:
        raise InputError("There is nothing to lesion. Name a part, such as L0H0.")
    mode = choose("lesion mode", mode, MODES)
    network.require(Site(Kind.PATTERN, 0))

    def edits_of(whole: Network) -> list[Edit]:
        return [edit for part in parts for edit in _read_part(whole, part, mode)]

    name = f"{network.given_name} without {', '.join(parts)} ({mode})"
    return EditedNetwork(name, network, edits_of(network), remake=edits_of)


@dataclass(frozen=True)
class _Cut(Edit):
    """An edit that is worked out anew for each batch, since a lesioned model can be asked anything."""

    layer: int
    edit_for: Callable[[Shown], Edit]

    @property
    def first_layer(self) -> int:
        return self.layer

    def taps(self, batch: Shown, rows: slice) -> list[Tap]:
        return self.edit_for(batch).taps(batch, slice(None))


def cut_site(network: Network, site: Site, mode: str) -> Edit:
    if site.kind is Kind.POSITION_EMBEDDING:
        stand_in = _position_stand_in(network, mode)
    else:
        stand_in = _stand_in(network, site, mode)
    return _Cut(site.layer or 0, lambda batch: Paste(site, stand_in(batch)))


def cut_links(network: Network, layer: int, heads: Sequence[int], mask: LinkMask, mode: str) -> Edit:
    """Zero blocks the links. The other modes keep them, but replace the values that they carry."""

    def links(batch: Shown) -> Links:
        chosen = torch.zeros(batch.length, network.anatomy.heads, batch.length, dtype=torch.bool)
        chosen[:, heads] = mask(batch)[:, None]
        return chosen

    if mode == "zero":
        return _Cut(layer, lambda batch: BlockLinks(layer, links(batch)))
    values = _stand_in(network, Site(Kind.VALUE, layer), mode)
    return _Cut(layer, lambda batch: PasteLinks(layer, links(batch), values(batch)))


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
    if embeddings is None:
        raise InputError("Cannot lesion pos: no position embeddings were found in this model. Choose another part.")
    table = embeddings[: network.layout.length - 1]
    if mode == "resample":
        return lambda batch: table[mix(_prompt_keys(batch)[:, None], torch.arange(batch.length)) % len(table)]
    vector = table.mean(0) if mode == "mean" else torch.zeros_like(table[0])
    return lambda batch: vector.expand(len(batch), batch.length, -1)


def _read_part(network: Network, part: str, mode: str) -> Iterator[Edit]:
    spelling, anatomy = part.strip().lower(), network.anatomy
    if spelling == "pos":
        yield cut_site(network, Site(Kind.POSITION_EMBEDDING), mode)
        return
    match = _PART.fullmatch(spelling)
    if not match or not any(match.groups()) or (match["mlp"] and match["links"]):
        raise InputError(
            f"Cannot read the lesion {part!r}. Write a head (L0H1), an MLP (L0MLP, or MLP for all), a layer "
            "(L1), pos, or attention edges: future, column1, 8to1,5, or those of one head as L0H1/column1."
        )
    layers = _chosen("The layer", match["layer"], anatomy.layers)
    heads = _chosen("The head", match["head"], anatomy.heads)
    if match["mlp"] and Kind.MLP not in anatomy.kinds:
        raise InputError(f"Cannot lesion {part}: no MLPs were found in this model. Choose a head instead.")
    for layer in layers:
        if match["links"]:
            yield cut_links(network, layer, heads, _read_links(network, match), mode)
            continue
        if not match["mlp"]:
            head = None if match["head"] is None else heads[0]
            yield cut_site(network, Site(Kind.HEAD, layer, head), mode)
        if match["head"] is None and Kind.MLP in anatomy.kinds:
            yield cut_site(network, Site(Kind.MLP, layer), mode)


def _read_links(network: Network, match: re.Match[str]) -> LinkMask:
    if match["links"] == "future":
        return lambda batch: torch.ones(batch.length, batch.length, dtype=torch.bool).triu(1)
    if match["column"]:
        column = _index("The column", match["column"], network.digits)

        def to_the_column(batch: Shown) -> Bool[Tensor, "query key"]:
            keys = batch.positions.a[column : column + 1] + batch.positions.b[column : column + 1]
            return _links_between(batch, range(batch.length), keys).fill_diagonal_(False)

        return to_the_column
    length = network.layout.length - 1
    queries = [_index("A position", position, length) for position in match["queries"].split(",")]
    keys = [_index("A position", position, length) for position in match["keys"].split(",")]
    return lambda batch: _links_between(batch, queries, keys)


def _links_between(batch: Shown, queries: Sequence[int], keys: Sequence[int]) -> Bool[Tensor, "query key"]:
    positions = torch.arange(batch.length)
    return torch.isin(positions, torch.tensor(queries))[:, None] & torch.isin(positions, torch.tensor(keys))


def _chosen(what: str, number: str | None, count: int) -> list[int]:
    return list(range(count)) if number is None else [_index(what, number, count)]


def _index(what: str, number: str, count: int) -> int:
    check_range(what, int(number), 0, count - 1)
    return int(number)
