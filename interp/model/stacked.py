"""The fast engine: the HookedTransformer's function in plain torch, for many seeds at once.

Every weight has a leading `seed` axis. The models are so small that time goes into passes over the
activations, so work is moved from the activations to the weights wherever algebra allows:

- LayerNorm's scale and shift are folded into the matrix that reads from it.
- Whatever writes to the residual stream is centred, so LayerNorm has no mean to subtract.
- W_Q W_K^T and W_V W_O are multiplied out, so keys and values are the normalised stream itself.
- The first layer's input depends only on (token, position), so it is computed once for each pair.
- The last layer is computed only at the positions whose logits are wanted.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch
import torch.nn.functional as F
from einops import rearrange
from jaxtyping import Float, Int
from torch import Tensor

from interp.model.spec import LAYERNORM_EPS, ROTARY_BASE, ModelSpec
from interp.model.weights import Weights

# Multiplied-out circuits are d_model wide for every head, which stops paying beyond a few heads.
_MAX_FOLDED_HEADS = 3
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"relu": F.relu_, "gelu": F.gelu, "silu": F.silu}

# A row for each position of each problem. Few reshapes matter: every torch call costs as much as
# some 100,000 multiplications.
Stream = Float[Tensor, "seed _row d_model"]
Matrix = Float[Tensor, "seed d_in d_out"]
Bias = Float[Tensor, "seed 1 d_out"]


def supports(spec: ModelSpec) -> bool:
    return spec.positions != "alibi" and not spec.attention_bias


def logits(
    spec: ModelSpec, weights: Weights, tokens: Int[Tensor, "seed problem position"], first: int
) -> Float[Tensor, "seed problem query token"]:
    """The logits at positions `first` and later."""
    return _Pass(spec, weights, *tokens.shape).forward(tokens, first)


@dataclass
class _Pass:
    spec: ModelSpec
    weights: Weights
    seeds: int
    problems: int
    length: int

    def forward(self, tokens: Int[Tensor, "seed problem position"], first: int) -> Float[Tensor, "..."]:
        spec = self.spec
        folded = spec.positions != "rotary" and spec.heads <= _MAX_FOLDED_HEADS
        attention = self.folded_attention if folded else self.attention

        table, rows = self.embed(tokens)
        resid = _look_up(table, rows)
        for layer in range(spec.layers):
            block, start = f"blocks.{layer}", first if layer == spec.layers - 1 else 0
            normed = _look_up(self.normalise(table), rows) if layer == 0 else self.normalise(resid)
            resid = attention(block, normed, start).add_(self.from_position(start, resid))
            if spec.mlp:
                resid = self.mlp(block, self.normalise(resid)).add_(resid)
        unembed = self.weights["embed.W_E"].mT if spec.tied else self.weights["unembed.W_U"]
        out = _linear(self.normalise(resid), *_reading(self.layernorm("ln_final"), unembed))
        return out.view(self.seeds, self.problems, self.length - first, -1)

    def embed(self, tokens: Int[Tensor, "seed problem position"]) -> tuple[Stream, Int[Tensor, "seed row"]]:
        """The embedding of every (token, position), and the row of that table for each of `tokens`."""
        table, places = self.weights["embed.W_E"], 1
        if self.spec.positions == "learned":
            places = self.weights["pos_embed.W_pos"].shape[1]
            table = (table.unsqueeze(2) + self.weights["pos_embed.W_pos"].unsqueeze(1)).flatten(1, 2)
        offsets = _row_offsets(self.seeds, table.shape[1], self.length, places, tokens.device)
        return self.writing(table), torch.add(offsets, tokens, alpha=places).flatten(1)

    def folded_attention(self, block: str, normed: Stream, start: int) -> Stream:
        heads, d_model = self.spec.heads, self.spec.d_model
        w_q, w_k, w_v, w_o = (self.weights[f"{block}.attn.W_{x}"].flatten(0, 1) for x in "QKVO")
        qk = torch.bmm(w_q, w_k.mT) / math.sqrt(self.spec.d_head)
        ov = torch.bmm(w_v, w_o)
        if heads > 1:
            qk = rearrange(qk, "(seed head) query key -> seed query (head key)", head=heads)
            ov = rearrange(ov, "(seed head) value out -> seed (head value) out", head=heads)
        norm, norm_by_head = self.layernorm(f"{block}.ln1"), None
        if norm:
            norm_by_head = norm if heads == 1 else (norm[0].repeat(1, heads, 1), norm[1].repeat(1, 1, heads))
            qk = qk * norm_by_head[0].mT  # The keys' shift adds the same to every score: softmax ignores it.

        queries = _linear(self.from_position(start, normed), *_reading(norm, qk))
        sequences = normed.view(-1, self.length, d_model)
        scores = torch.bmm(queries.view(len(sequences), -1, d_model), sequences.mT)
        mixed = torch.bmm(self.pattern(scores, start, heads), sequences)
        return _linear(mixed.view(self.seeds, -1, heads * d_model), *_reading(norm_by_head, self.writing(ov)))

    def attention(self, block: str, normed: Stream, start: int) -> Stream:
        """Attention as it is usually written, for rotary positions and for many heads."""
        sizes, norm = {"b": self.problems, "h": self.spec.heads}, self.layernorm(f"{block}.ln1")

        def project(name: str, stream: Stream) -> Float[Tensor, "sequence position d_head"]:
            matrix = rearrange(self.weights[f"{block}.attn.W_{name}"], "s h model d -> s model (h d)")
            return rearrange(_linear(stream, *_reading(norm, matrix)), "s (b p) (h d) -> (s b h) p d", **sizes)

        q, k, v = project("Q", self.from_position(start, normed)), project("K", normed), project("V", normed)
        if self.spec.positions == "rotary":
            q, k = _rotate(q, start), _rotate(k, 0)
        z = torch.bmm(self.pattern(torch.bmm(q, k.mT) / math.sqrt(self.spec.d_head), start, 1), v)
        z = rearrange(z, "(s b h) p d -> s (b p) (h d)", **sizes)
        return torch.bmm(z, self.writing(self.weights[f"{block}.attn.W_O"].flatten(1, 2)))

    def pattern(self, scores: Float[Tensor, "sequence row key"], start: int, heads: int) -> Float[Tensor, "..."]:
        """Masked softmax. Each query position, from `start` on, has `heads` rows in a run."""
        if self.spec.causal:
            scores = scores.add_(_causal_mask(self.length, start, heads, scores.device))
        return scores.softmax(-1)

    def mlp(self, block: str, normed: Stream) -> Stream:
        w_in, b_in, w_out, b_out = (self.weights[f"{block}.mlp.{x}"] for x in ("W_in", "b_in", "W_out", "b_out"))
        hidden = _linear(normed, *_reading(self.layernorm(f"{block}.ln2"), w_in, b_in.unsqueeze(1)))
        hidden = _ACTIVATIONS[self.spec.activation](hidden)
        return _linear(hidden, self.writing(w_out), self.writing(b_out.unsqueeze(1)))

    def from_position(self, start: int, stream: Stream) -> Stream:
        if start == 0:
            return stream
        return stream.view(-1, self.length, self.spec.d_model)[:, start:].reshape(self.seeds, -1, self.spec.d_model)

    def normalise(self, stream: Stream) -> Stream:
        return _Normalise.apply(stream) if self.spec.layernorm else stream

    def layernorm(self, name: str) -> tuple[Matrix, Bias] | None:
        """Its scale as a column and its shift as a row, ready for `_reading`."""
        if not self.spec.layernorm:
            return None
        return self.weights[f"{name}.w"].unsqueeze(2), self.weights[f"{name}.b"].unsqueeze(1)

    def writing(self, matrix: Matrix) -> Matrix:
        """Centre a matrix that writes to the stream. Every reader would subtract that mean anyway."""
        if not self.spec.layernorm:
            return matrix
        return torch.bmm(matrix, _centring(self.seeds, self.spec.d_model, matrix.dtype, matrix.device))


def _reading(norm: tuple[Matrix, Bias] | None, matrix: Matrix, bias: Bias | None = None) -> tuple[Matrix, Bias | None]:
    """A linear layer with the scale and shift of the LayerNorm before it folded in."""
    if norm is None:
        return matrix, bias
    scale, shift = norm
    return matrix * scale, _linear(shift, matrix, bias)


def _linear(rows: Float[Tensor, "seed row d_in"], matrix: Matrix, bias: Bias | None) -> Float[Tensor, "..."]:
    return torch.bmm(rows, matrix) if bias is None else torch.baddbmm(bias, rows, matrix)


def _look_up(table: Stream, rows: Int[Tensor, "seed row"]) -> Stream:
    return table.flatten(0, 1).index_select(0, rows.flatten()).view(*rows.shape, -1)


class _Normalise(torch.autograd.Function):
    """LayerNorm of centred rows, without scale or shift. torch's kernel is slow on rows this short."""

    @staticmethod
    def forward(ctx: Any, rows: Float[Tensor, "*row d_model"]) -> Float[Tensor, "*row d_model"]:
        variance = torch.linalg.vector_norm(rows, dim=-1, keepdim=True).square_().div_(rows.shape[-1])
        scale = variance.add_(LAYERNORM_EPS).rsqrt_()
        normed = rows * scale
        ctx.save_for_backward(normed, scale)
        return normed

    @staticmethod
    def backward(ctx: Any, gradient: Float[Tensor, "*row d_model"]) -> Float[Tensor, "*row d_model"]:
        normed, scale = ctx.saved_tensors
        product = gradient * normed
        along = product.sum(-1, keepdim=True)
        return torch.addcmul(gradient, normed, along, value=-1 / normed.shape[-1], out=product).mul_(scale)


def _rotate(vectors: Float[Tensor, "batch position d_head"], start: int) -> Float[Tensor, "batch position d_head"]:
    """Rotary positions: turn each adjacent pair of coordinates by an angle that grows with position."""
    _, length, d_head = vectors.shape
    speed = ROTARY_BASE ** (-torch.arange(0, d_head, 2, device=vectors.device) / d_head)
    angle = torch.arange(start, start + length, device=vectors.device)[:, None] * speed
    pairs = torch.view_as_complex(vectors.unflatten(-1, (-1, 2)).contiguous())
    return torch.view_as_real(pairs * torch.polar(torch.ones_like(angle), angle)).flatten(-2)


@lru_cache(maxsize=256)
def _causal_mask(length: int, start: int, heads: int, device: torch.device) -> Float[Tensor, "row key"]:
    return torch.full((length, length), -torch.inf, device=device).triu(1)[start:].repeat_interleave(heads, 0)


@lru_cache(maxsize=256)
def _row_offsets(seeds: int, rows: int, length: int, places: int, device: torch.device) -> Int[Tensor, "..."]:
    return rows * torch.arange(seeds, device=device)[:, None, None] + torch.arange(length, device=device) % places


@lru_cache(maxsize=16)
def _centring(seeds: int, width: int, dtype: torch.dtype, device: torch.device) -> Matrix:
    return (torch.eye(width, dtype=dtype, device=device) - 1 / width).repeat(seeds, 1, 1)
