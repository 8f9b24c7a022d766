"""Places inside a network, as typed values.

Every activation has the axes (problem, position, ...). At a site that has heads, the head comes
next, unless the site names one head.
"""

import sys
from dataclasses import dataclass
from enum import Enum

from torch import Tensor


class Kind(Enum):
    """Each value is the site's label."""

    TOKEN_EMBEDDING = "token"
    POSITION_EMBEDDING = "pos"
    INPUT = "embed"  # the residual stream before any layer
    STREAM_IN = "resid"  # the stream as a layer receives it
    QUERY = "query"
    KEY = "key"
    VALUE = "value"
    SCORES = "scores"  # (problem, query, head, key), before the softmax
    PATTERN = "pattern"  # the same, after it
    HEAD = ""  # the values that a head has mixed, before its output matrix
    ATTENTION = "attention"  # what all of a layer's heads add to the stream
    STREAM_MID = "mid"  # between a layer's attention and its MLP
    NEURON = "neurons"  # the MLP's hidden layer, after its activation function
    MLP = "MLP"  # what the MLP adds to the stream
    STREAM_OUT = "post"
    FINAL_SCALE = "scale"  # what the last normalisation divides by

    __hash__ = object.__hash__  # Enum's own is written in Python, and every pass asks for hundreds.


_TURNS = {kind: turn for turn, kind in enumerate(Kind)}


@dataclass(frozen=True)
class Site:
    kind: Kind
    layer: int | None = None
    head: int | None = None
    neuron: int | None = None

    @property
    def label(self) -> str:
        """Such as `embed`, `L0 mid`, `L0H1`, `L0H1 key`, `L0MLP` or `L0N5`."""
        if self.layer is None:
            return self.kind.value
        if self.neuron is not None:
            return f"L{self.layer}N{self.neuron}"
        place = f"L{self.layer}" if self.head is None else f"L{self.layer}H{self.head}"
        gap = "" if self.kind in (Kind.HEAD, Kind.MLP) else " "
        return place + gap + self.kind.value

    @property
    def turn(self) -> tuple[int, int]:
        """Sites sort by this in the order that they are computed."""
        outside = sys.maxsize if self.kind is Kind.FINAL_SCALE else -1
        return outside if self.layer is None else self.layer, _TURNS[self.kind]

    @property
    def whole(self) -> "Site":
        """The same site with all of its heads or neurons."""
        return Site(self.kind, self.layer)

    def select(self, whole: Tensor) -> Tensor:
        """This site's part of the activation at `whole`, as a view."""
        if self.neuron is not None:
            return whole[:, :, self.neuron : self.neuron + 1]
        return whole if self.head is None else whole[:, :, self.head]


OF_HEADS = frozenset({Kind.SCORES, Kind.PATTERN, Kind.VALUE, Kind.HEAD})


@dataclass(frozen=True)
class Doubt:
    """Sites that were left out of a module, since they failed a check."""

    kinds: frozenset[Kind]
    why: str


@dataclass(frozen=True)
class Anatomy:
    """A network's sizes, and the kinds of site that it has."""

    layers: int
    heads: int
    key_heads: int  # fewer, where heads share their keys and values
    width: int
    mlp_width: int
    vocabulary: int
    causal: bool
    kinds: frozenset[Kind]
    can_lift_mask: bool = True
    prefix_length: int = 0  # of a cached prompt, which heads also attend to, and which no site shows
    has_whole_layers: bool = True  # whether a layer is known to hold nothing but its heads and its MLP, if it has one
    doubts: tuple[Doubt, ...] = ()

    def has(self, site: Site) -> bool:
        heads = self.key_heads if site.kind in (Kind.KEY, Kind.VALUE) else self.heads
        in_range = (site.layer or 0) < self.layers and (site.head or 0) < heads
        return site.kind in self.kinds and in_range and (site.neuron is None or site.neuron < self.mlp_width)

    def in_each_layer(self, *kinds: Kind) -> list[Site]:
        """The sites of these kinds that it has, in the order that they are computed."""
        return [Site(kind, layer) for layer in range(self.layers) for kind in kinds if kind in self.kinds]

    @property
    def stream(self) -> list[Site]:
        """The residual stream at the input and after each sub-layer."""
        sites = [Site(Kind.INPUT), *self.in_each_layer(Kind.STREAM_MID, Kind.STREAM_OUT)]
        return [site for site in sites if site.kind in self.kinds]

    @property
    def sub_layers(self) -> list[Site]:
        """Each layer's heads together, and its MLP."""
        return self.in_each_layer(Kind.HEAD, Kind.MLP)

    def components_of(self, layer: int) -> list[Site]:
        """A layer's heads, and its MLP."""
        sites = [*(Site(Kind.HEAD, layer, head) for head in range(self.heads)), Site(Kind.MLP, layer)]
        return [site for site in sites if self.has(site)]

    @property
    def components(self) -> list[Site]:
        return [site for layer in range(self.layers) for site in self.components_of(layer)]
