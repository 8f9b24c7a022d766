"""The adapter for a spec and its weights: the HookedTransformer's forward pass, written out.

It spares an analysis the seconds that importing transformer_lens takes, and runs faster. A property
test holds every site, edited and not, to the HookedTransformer's.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
import torch.nn.functional as F
from einops import rearrange
from jaxtyping import Float
from torch import Tensor

from interp.model.hint import embed_labels
from interp.model.positions import rotate, score_bias
from interp.model.spec import LAYERNORM_EPS, ModelSpec
from interp.model.weights import HINT, Weights
from interp.subjects.networks.adapter import Adapter, Pass, Readout, Stream
from interp.subjects.networks.edits import Activation, Tap
from interp.subjects.networks.sites import Anatomy, Kind, Site
from interp.task import hints
from interp.task.layout import Layout

_ACTIVATIONS: dict[str, Callable[[Stream], Stream]] = {"relu": F.relu, "gelu": F.gelu, "silu": F.silu}


def _softmax(scores: Float[Tensor, "*query key"]) -> Float[Tensor, "*query key"]:
    """Over a short last axis, torch's softmax is several times slower than over the first. A lesion may block a row."""
    return scores.movedim(-1, 0).contiguous().softmax(0).nan_to_num().movedim(0, -1).contiguous()


class _Taps:
    def __init__(self, taps: Sequence[Tap]) -> None:
        self.by_site = defaultdict(list)
        for tap in taps:
            self.by_site[tap.site].append(tap.function)

    def __call__(self, kind: Kind, layer: int | None, activation: Activation, first: int = 0) -> Activation:
        """The activation may lack the positions before `first`. Taps expect them all, so they see zeros there."""
        if not (functions := self.by_site.get(Site(kind, layer))):
            return activation
        if first:
            activation = torch.cat([activation.new_zeros(len(activation), first, *activation.shape[2:]), activation], 1)
        for function in functions:
            changed = function(activation)
            activation = activation if changed is None else changed
        return activation[:, first:]


@dataclass(frozen=True, eq=False)
class PlainAdapter(Adapter):
    spec: ModelSpec
    layout: Layout
    weights: Weights
    anatomy: Anatomy
    device: torch.device = torch.device("cpu")

    @cached_property
    @torch.inference_mode(False)
    def _placed(self) -> Weights:
        return {name: weight.to(self.device) for name, weight in self.weights.items()}

    def forward(self, asked: Pass) -> Float[Tensor, "problem position token"] | None:
        tap, stream = _Taps(asked.taps), asked.stream
        if stream is None:
            stream = F.embedding(asked.tokens, self._placed["embed.W_E"])
            if self.spec.hint != "none":
                stream = stream + embed_labels(
                    self._placed[HINT], hints.labels(self.spec.hint, self.layout, asked.tokens)
                )
            stream = tap(Kind.TOKEN_EMBEDDING, None, stream)
            if Kind.POSITION_EMBEDDING in self.anatomy.kinds:
                learned = self._placed.get("pos_embed.W_pos")
                positions = stream.new_zeros(()) if learned is None else learned[: stream.shape[1]]
                stream = stream + tap(Kind.POSITION_EMBEDDING, None, positions.expand_as(stream))
            stream = tap(Kind.INPUT, None, stream)

        first = 0
        for layer in range(asked.start, self.spec.layers if asked.stop is None else asked.stop):
            if layer == self.spec.layers - 1 and asked.stop is None and asked.at:
                first = max(0, min(asked.at))  # Nothing reads what the last layer makes of earlier positions.
            stream = tap(Kind.STREAM_IN, layer, stream)
            stream = stream[:, first:] + tap(Kind.ATTENTION, layer, self._attention(layer, stream, tap, first), first)
            if self.spec.mlp:
                stream = tap(Kind.STREAM_MID, layer, stream, first)
                stream = stream + tap(Kind.MLP, layer, self._mlp(layer, stream, tap, first), first)
            stream = tap(Kind.STREAM_OUT, layer, stream, first)
        if asked.stop is not None:
            return None

        at = slice(None) if asked.at is None else [position - first for position in asked.at]
        if Site(Kind.FINAL_SCALE) not in tap.by_site:
            return self._unembed(stream[:, at])
        scale = tap(Kind.FINAL_SCALE, None, (stream.var(-1, correction=0, keepdim=True) + LAYERNORM_EPS).sqrt(), first)
        readout = self.readout()
        return (stream / scale)[:, at] @ readout.matrix.to(stream) + readout.bias.to(stream)

    def _attention(self, layer: int, stream: Stream, tap: _Taps, first: int) -> Stream:
        """Its output at the positions from `first` on."""
        spec, prefix = self.spec, f"blocks.{layer}.attn"
        normed = self._norm(f"blocks.{layer}.ln1", stream)

        def project(kind: Kind, letter: str, first: int = 0) -> Float[Tensor, "problem head position d_head"]:
            matrix = rearrange(self._placed[f"{prefix}.W_{letter}"], "head model d -> model (head d)")
            by_head = (normed[:, first:].contiguous() @ matrix).unflatten(-1, (spec.heads, -1))
            if spec.attention_bias:
                by_head = by_head + self._placed[f"{prefix}.b_{letter}"]
            return tap(kind, layer, by_head, first).transpose(1, 2)

        queries, keys, values = project(Kind.QUERY, "Q", first), project(Kind.KEY, "K"), project(Kind.VALUE, "V")
        if spec.positions == "rotary":
            queries, keys = rotate(queries, first), rotate(keys)
        scores = queries @ keys.mT / math.sqrt(spec.d_head) + self._score_bias(prefix, stream.shape[1])[..., first:, :]
        scores = tap(Kind.SCORES, layer, scores.transpose(1, 2), first)
        pattern = tap(Kind.PATTERN, layer, _softmax(scores), first)
        mixed = tap(Kind.HEAD, layer, (pattern.transpose(1, 2) @ values).transpose(1, 2), first)
        return F.linear(
            mixed.flatten(2), self._placed[f"{prefix}.W_O"].flatten(0, 1).T, self._placed.get(f"{prefix}.b_O")
        )

    def _score_bias(self, attention: str, length: int) -> Float[Tensor, "*head query key"]:
        mask = torch.full((length, length), -torch.inf if self.anatomy.causal else 0.0, device=self.device).triu(1)
        bias = score_bias(self.spec, self.layout, length, self._placed.get(f"{attention}.b_columns"), self.device)
        return mask if bias is None else mask + bias

    def _mlp(self, layer: int, stream: Stream, tap: _Taps, first: int) -> Stream:
        def linear(vectors: Tensor, end: str) -> Tensor:
            prefix = f"blocks.{layer}.mlp"
            return F.linear(vectors, self._placed[f"{prefix}.W_{end}"].T, self._placed[f"{prefix}.b_{end}"])

        hidden = _ACTIVATIONS[self.spec.activation](linear(self._norm(f"blocks.{layer}.ln2", stream), "in"))
        return linear(tap(Kind.NEURON, layer, hidden, first), "out")

    def _norm(self, name: str, stream: Stream) -> Stream:
        if not self.spec.layernorm:
            return stream
        return F.layer_norm(
            stream, stream.shape[-1:], self._placed[f"{name}.w"], self._placed[f"{name}.b"], LAYERNORM_EPS
        )

    def _unembedding(self, weights: Weights) -> Float[Tensor, "d_model token"]:
        return weights["embed.W_E"].T if self.spec.tied else weights["unembed.W_U"]

    def token_embeddings(self) -> Float[Tensor, "token d_model"]:
        return self.weights["embed.W_E"]

    def position_embeddings(self) -> Float[Tensor, "position d_model"] | None:
        return self.weights.get("pos_embed.W_pos")

    def head_output(self, head: Site, mixed: Float[Tensor, "problem position d_head"]) -> Stream:
        return mixed @ self.weights[f"blocks.{head.layer}.attn.W_O"][head.head]

    def _unembed(self, stream: Stream) -> Float[Tensor, "problem position token"]:
        return self._norm("ln_final", stream) @ self._unembedding(self._placed)

    def readout(self) -> Readout:
        matrix, bias = self._unembedding(self.weights), torch.zeros(self.anatomy.vocabulary)
        if self.spec.layernorm:
            matrix, bias = self.weights["ln_final.w"][:, None] * matrix, self.weights["ln_final.b"] @ matrix
            matrix = matrix - matrix.mean(0)  # Centring the stream is centring what reads it.
        biases = [weight for name, weight in self.weights.items() if name.endswith(".b_O")]
        return Readout(matrix, bias, sum(biases, start=torch.zeros(self.spec.d_model)))

    def unmasked(self) -> Adapter:
        return replace(self, anatomy=replace(self.anatomy, causal=False))
