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

Stream = Float[Tensor, "seed problem position d_model"]


def supports(spec: ModelSpec) -> bool:
    return spec.positions != "alibi" and not spec.attention_bias


def logits(
    spec: ModelSpec, weights: Weights, tokens: Int[Tensor, "seed problem position"], first: int
) -> Float[Tensor, "seed problem query token"]:
    """The logits at positions `first` and later."""
    return _Transformer(spec, weights).forward(tokens, first)


@dataclass
class _Transformer:
    spec: ModelSpec
    weights: Weights

    def forward(self, tokens: Int[Tensor, "seed problem position"], first: int) -> Float[Tensor, "..."]:
        table, rows = self.embed(tokens)
        resid = _look_up(table, rows)
        for layer in range(self.spec.layers):
            block = f"blocks.{layer}"
            start = first if layer == self.spec.layers - 1 else 0
            normed = _look_up(self.normalise(table), rows) if layer == 0 else self.normalise(resid)
            folded = self.spec.positions != "rotary" and self.spec.heads <= _MAX_FOLDED_HEADS
            attend = self.folded_attention if folded else self.attention
            resid = attend(block, normed, start) + (resid[:, :, start:] if start else resid)
            if self.spec.mlp:
                resid = self.mlp(block, self.normalise(resid)) + resid
        unembed = self.weights["embed.W_E"].mT if self.spec.tied else self.weights["unembed.W_U"]
        return _linear(self.normalise(resid), *self.reading("ln_final", unembed))

    def embed(
        self, tokens: Int[Tensor, "seed problem position"]
    ) -> tuple[Float[Tensor, "seed token position d_model"], Int[Tensor, "seed problem position"]]:
        """The embedding of every (token, position), and the row of that table for each of `tokens`."""
        seeds, _, length = tokens.shape
        table = self.weights["embed.W_E"][:, :, None]
        if self.spec.positions == "learned":
            table = table + self.weights["pos_embed.W_pos"][:, None, :length]
        _, vocabulary, places, _ = table.shape
        seed = torch.arange(seeds, device=tokens.device)[:, None, None]
        place = torch.arange(places, device=tokens.device)
        return self.writing(table), tokens * places + (seed * (vocabulary * places) + place)

    def folded_attention(self, block: str, normed: Stream, start: int) -> Float[Tensor, "..."]:
        seeds, problems, length, d_model = normed.shape
        w_q, w_k, w_v, w_o = (self.weights[f"{block}.attn.W_{x}"] for x in "QKVO")
        if self.spec.layernorm:  # The shift adds the same to every key's score, which softmax ignores.
            w_k = w_k * self.weights[f"{block}.ln1.w"][:, None, :, None]
        qk = (w_q @ w_k.mT).transpose(1, 2).flatten(2) / math.sqrt(self.spec.d_head)
        ov, shift = self.reading(f"{block}.ln1", self.writing(w_v @ w_o))

        queries = _linear(normed[:, :, start:] if start else normed, *self.reading(f"{block}.ln1", qk))
        stream = normed.flatten(0, 1)
        scores = torch.bmm(queries.view(seeds * problems, -1, d_model), stream.mT)
        mixed = torch.bmm(self.pattern(scores, start, self.spec.heads), stream)
        return _linear(mixed.view(seeds, problems, length - start, -1), ov.flatten(1, 2), shift)

    def attention(self, block: str, normed: Stream, start: int) -> Float[Tensor, "..."]:
        """Attention as it is usually written, for rotary positions and for many heads."""

        def project(name: str, stream: Tensor) -> Float[Tensor, "seed_problem_head position d_head"]:
            matrix = rearrange(self.weights[f"{block}.attn.W_{name}"], "s h model d -> s model (h d)")
            projected = _linear(stream, *self.reading(f"{block}.ln1", matrix))
            return rearrange(projected, "s b p (h d) -> (s b h) p d", h=self.spec.heads)

        q, k, v = project("Q", normed[:, :, start:]), project("K", normed), project("V", normed)
        if self.spec.positions == "rotary":
            q, k = _rotate(q, start), _rotate(k, 0)
        z = self.pattern(q @ k.mT / math.sqrt(self.spec.d_head), start, 1) @ v
        z = rearrange(z, "(s b h) p d -> s b p (h d)", s=len(normed), h=self.spec.heads)
        return _linear(z, self.writing(self.weights[f"{block}.attn.W_O"].flatten(1, 2)), None)

    def pattern(self, scores: Float[Tensor, "batch row key"], start: int, heads: int) -> Float[Tensor, "..."]:
        """Masked softmax. Each query position, from `start` on, has `heads` rows in a run."""
        if self.spec.causal:
            scores = scores + _causal_mask(scores.shape[-1], start, heads, scores.device)
        return scores.softmax(-1)

    def mlp(self, block: str, normed: Stream) -> Stream:
        w_in, b_in, w_out, b_out = (self.weights[f"{block}.mlp.{x}"] for x in ("W_in", "b_in", "W_out", "b_out"))
        w_in, shift = self.reading(f"{block}.ln2", w_in)
        hidden = _linear(normed, w_in, b_in if shift is None else b_in + shift)
        hidden = getattr(F, self.spec.activation)(hidden)
        return _linear(hidden, self.writing(w_out), self.writing(b_out))

    def normalise(self, stream: Stream) -> Stream:
        return _Normalise.apply(stream) if self.spec.layernorm else stream

    def reading(
        self, layernorm: str, matrix: Float[Tensor, "seed *head d_model out"]
    ) -> tuple[Float[Tensor, "seed *head d_model out"], Float[Tensor, "seed out"] | None]:
        """`matrix` with this LayerNorm's scale folded in, and the bias that its shift becomes."""
        if not self.spec.layernorm:
            return matrix, None
        shape = (len(matrix), *[1] * (matrix.ndim - 3), -1, 1)
        scale, shift = (self.weights[f"{layernorm}.{x}"].view(shape) for x in "wb")
        return matrix * scale, (matrix * shift).sum(tuple(range(1, matrix.ndim - 1)))

    def writing(self, weight: Float[Tensor, "*any d_model"]) -> Float[Tensor, "*any d_model"]:
        """Centre a weight that writes to the stream. Every reader would subtract that mean anyway."""
        return weight - weight.mean(-1, keepdim=True) if self.spec.layernorm else weight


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


def _linear(
    stream: Float[Tensor, "seed problem position d_in"],
    matrix: Float[Tensor, "seed d_in d_out"],
    bias: Float[Tensor, "seed d_out"] | None,
) -> Float[Tensor, "seed problem position d_out"]:
    rows = stream.flatten(1, 2)
    out = torch.bmm(rows, matrix) if bias is None else torch.baddbmm(bias[:, None], rows, matrix)
    return out.view(*stream.shape[:-1], -1)


def _look_up(table: Float[Tensor, "seed token place d_model"], rows: Int[Tensor, "seed problem position"]) -> Stream:
    return table.flatten(0, 2).index_select(0, rows.flatten()).view(*rows.shape, -1)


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
