"""The adapter for a plain torch module: it runs the module under a watcher."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import Module

from interp.errors import InputError
from interp.subjects.networks.adapter import Adapter, Pass, brought_back, evaluating
from interp.subjects.networks.modules.watcher import Finished, OnSite, Watcher
from interp.subjects.networks.modules.wiring import Wiring
from interp.subjects.networks.sites import Anatomy, Kind, Site
from interp.task.encoded import Tokens

Logits = Float[Tensor, "problem position token"]
# Runs the module on tokens, and gives the logits at those positions, or at all for None.
Call = Callable[[Tokens, Sequence[int] | None], Logits]


def plain_call(module: Module) -> Call:
    def call(tokens: Tokens, at: Sequence[int] | None) -> Logits:
        output = module(tokens)
        logits = (
            output["logits"] if isinstance(output, dict) and "logits" in output else getattr(output, "logits", output)
        )
        if isinstance(logits, tuple | list):  # The others may be a loss or a cache.
            logits = next((item for item in logits if isinstance(item, Tensor) and item.dim() == 3), logits)
        if not isinstance(logits, Tensor) or logits.dim() != 3 or logits.shape[:2] != tokens.shape:
            got = f"shape {tuple(logits.shape)}" if isinstance(logits, Tensor) else f"a {type(logits).__name__}"
            raise InputError(
                f"Given tokens of shape {tuple(tokens.shape)}, the module returned {got}. It must return logits for "
                "every position, as (problem, position, token). Wrap it in a module that does."
            )
        return logits if at is None else logits[:, list(at)]

    return call


def device_of(module: Module) -> torch.device:
    return next(chain(module.parameters(), module.buffers()), torch.zeros(())).device


@dataclass(frozen=True, eq=False)
class Watched:
    """The module stays on its device, and keeps its mode, hooks and weights."""

    module: Module
    call: Call
    wiring: Wiring

    def plainly(self, tokens: Tokens, at: Sequence[int] | None = None) -> Logits:
        with evaluating(self.module):
            return self.call(tokens, at)

    def run(
        self, tokens: Tokens, on_site: OnSite, at: Sequence[int] | None = None, stop: int | None = None
    ) -> tuple[Logits, Watcher]:
        watcher = Watcher(on_site, tokens.shape, self.wiring, None if self.wiring.named.blocks else stop)
        with evaluating(self.module), self._hooked(watcher), watcher:
            return self.call(tokens, at), watcher

    @contextmanager
    def _hooked(self, watcher: Watcher) -> Iterator[None]:
        """For what torch's calls alone cannot show: where the stream begins, and the modules that were named."""
        entered = False

        def enter(_: Module, args: tuple[Any, ...]) -> None:
            nonlocal entered
            if not entered:
                entered, stream = True, args[0]
                with watcher.paused():
                    edited = watcher.tap_stream(Kind.STREAM_IN, 0, watcher.tap_stream(Kind.INPUT, None, stream))
                    if edited is not stream:
                        stream.copy_(edited)  # in place, so that the skip connection has it too

        def leave(layer: int, _: Module, args: Any, output: Any) -> Any:
            with watcher.paused():
                given = output if isinstance(output, Tensor) else output[0]
                stream = watcher.tap_stream(
                    Kind.STREAM_IN, layer + 1, watcher.tap_stream(Kind.STREAM_OUT, layer, given)
                )
            return stream if isinstance(output, Tensor) else (stream, *output[1:])

        def pattern(_: Module, args: Any, output: Tensor) -> Tensor:
            with watcher.paused():
                if not isinstance(output, Tensor) or not watcher.is_over_keys(output):
                    raise InputError("A module in `attention` must return a pattern, as (problem, head, query, key).")
                return watcher.named_pattern(output)

        part, named = self.module.get_submodule, self.wiring.named
        handles = [part(name).register_forward_hook(partial(leave, layer)) for layer, name in enumerate(named.blocks)]
        handles += [part(name).register_forward_hook(pattern) for name in named.attention]
        if entrance := (*named.blocks, self.wiring.entrance)[0]:
            handles.append(part(entrance).register_forward_pre_hook(enter))
        try:
            yield
        finally:
            for handle in handles:
                handle.remove()


@dataclass(frozen=True, eq=False)
class ModuleAdapter(Adapter):
    watched: Watched
    anatomy: Anatomy

    @property
    def device(self) -> torch.device:
        return device_of(self.watched.module)

    def forward(self, asked: Pass) -> Logits | None:
        if not asked.taps:
            return self.watched.plainly(asked.tokens, asked.at)
        taps = defaultdict(list)
        for tap in asked.taps:
            taps[tap.site].append(tap.function)

        def on_site(site: Site, activation: Tensor) -> Tensor:
            for function in taps.get(site, ()):
                changed = function(activation)
                activation = activation if changed is None else changed
            return activation

        with suppress(Finished):
            return self.watched.run(asked.tokens, on_site, asked.at, asked.stop)[0]
        return None

    def token_embeddings(self) -> Float[Tensor, "token d_model"] | None:
        name = self.watched.wiring.embedding
        return None if name is None else brought_back(self.watched.module.get_parameter(f"{name}.weight").detach())
