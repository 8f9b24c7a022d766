"""Positions by column, as part of a HookedTransformer."""

from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from interp.errors import InputError
from interp.model.positions import COLUMN_STEPS, score_bias
from interp.model.spec import ModelSpec
from interp.task.encoded import Tokens
from interp.task.layout import Layout


class ColumnBias(torch.nn.Module):
    """It is joined by torch hooks, which `reset_hooks` leaves alone and copies keep."""

    def __init__(self, spec: ModelSpec, layout: Layout) -> None:
        super().__init__()
        self.spec, self.layout = spec, layout
        self._tokens: Tokens = torch.empty(0, 0, dtype=torch.long)

    def join(self, model: Any) -> None:
        model.columns = self
        model.embed.register_forward_pre_hook(self._note_tokens)
        for block in model.blocks:
            block.attn.b_columns = torch.nn.Parameter(torch.zeros(self.spec.heads, COLUMN_STEPS))
            block.attn.register_forward_pre_hook(self._add_bias, with_kwargs=True)

    def _note_tokens(self, embed: torch.nn.Module, inputs: tuple[Tokens]) -> None:
        self._tokens = inputs[0]

    def _add_bias(self, attention: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        tokens = self._tokens
        if tokens.shape != kwargs["query_input"].shape[:2]:
            raise InputError("This model finds its columns in the tokens. Run it on them before you start at a layer.")
        new = tokens.shape[1]
        if (cached := kwargs.get("past_kv_cache_entry")) is not None:  # The plus sign may be among the earlier tokens.
            tokens = torch.cat([getattr(cached, "tokens_so_far", tokens[:, :0]), tokens], dim=1)
            if not cached.frozen:
                cached.tokens_so_far = tokens
        return args, kwargs | {"additive_attention_mask": self._bias(tokens, attention.b_columns)[:, :, -new:]}

    def _bias(self, tokens: Tokens, learned: Float[Tensor, "head step"]) -> Float[Tensor, "problem head query key"]:
        lengths, which = self.layout.lengths_in(tokens).unique(return_inverse=True)
        by_length: list[Any] = [
            score_bias(self.spec, self.layout.at_length(digits), tokens.shape[1], learned, tokens.device)
            for digits in lengths.tolist()
        ]
        return torch.stack(by_length)[which]
