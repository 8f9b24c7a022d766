"""A Hugging Face causal language model with a prompt, as an adder. Only this module imports transformers.

Its answers are always read from the text that it writes. It can also be opened if each digit is a token.
"""

import copy
import os
import re
import time
import warnings
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from jaxtyping import Bool
from torch import Tensor

from interp import machine
from interp.errors import InputError, shorten
from interp.progress import announce
from interp.subjects.functions import FunctionAdder
from interp.subjects.ladder import Adder
from interp.subjects.networks.modules.adapter import Call, Logits, Named
from interp.subjects.networks.modules.network import ModuleNetwork, budget_for
from interp.task import sampling
from interp.task.answers import Answers
from interp.task.arithmetic import DECIMAL
from interp.task.encoded import Tokens
from interp.task.layout import Layout
from interp.task.problems import Problems
from interp.task.spec import TaskSpec

_BATCH = 64
_SPARE_TOKENS = 4  # beyond the longest sum: for a space, commas, and to see a runaway answer
_NUMBER = re.compile(r"\s*(\d{1,3}(?:,\d{3})+|\d+)")
_MAY_GO_ON = re.compile(r"\s*[\d,]*")
# The weights, the shuffled copy that probes compare with, and room to work.
_BYTES_PER_WEIGHT = 4 * 2.5
_WORTH_AN_ESTIMATE = 5  # seconds


def default_prompt(digits: int) -> str:
    """Two worked sums of that length, one of which carries."""
    examples = [(int((a * digits)[:digits]), int((b * digits)[:digits])) for a, b in (("241", "536"), ("378", "459"))]
    return "".join(f"{a} + {b} = {a + b}\n" for a, b in examples) + "{a} + {b} ="


def load(name: str, digits: int, prompt: str | None) -> Adder:
    digits = TaskSpec.parse({"digits": digits}).digits
    prompt = default_prompt(digits) if prompt is None else prompt
    if prompt.count("{a}") != 1 or prompt.count("{b}") != 1:
        raise InputError(
            f"The prompt {shorten(prompt)!r} must hold {{a}} and {{b}} once each, as in '{{a}} + {{b}} ='."
        )
    writer = _Writer(*_download(name), prompt, digits)
    asked = _TextAdder(Path(name).name, writer, digits)
    sample = asked.budget.per_sample
    seconds = writer.seconds_per_problem() * sample
    if seconds > _WORTH_AN_ESTIMATE and sample < sampling.MAX_PROBLEMS:
        warnings.warn(
            f"{asked.name} takes about {seconds:.0f} s for a sample of {sample:,} problems here. A verdict "
            "takes some five samples' time, and patching and lesions some twenty.",
            stacklevel=4,
        )
    layout = writer.layout()
    if layout is None:
        pieces = "|".join(
            writer.tokenizer.decode([token]) for token in writer.encode("9876543210"[:digits].ljust(3, "1"))
        )
        asked.why_closed = (
            f"This needs a token for each digit, with a before b, and {asked.name} writes a number as {pieces}. "
            "explain, carry-breakdown, evaluate, predict and influence still work."
        )
        return asked
    return LanguageNetwork(asked, layout, writer)


def _download(name: str) -> tuple[Any, Any]:
    """Never with the repository's own code, and the size is checked before the weights are fetched."""
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
    from transformers.utils import logging

    logging.disable_progress_bar()
    try:
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        with torch.device("meta"):
            size = AutoModelForCausalLM.from_config(config, trust_remote_code=False).num_parameters()
        if (needed := _BYTES_PER_WEIGHT * size) > (there := machine.usable_memory()):
            raise InputError(
                f"{name} has {size:,} weights, and needs about {needed / 1e9:,.0f} GB of memory; this machine has "
                f"{there / 1e9:,.0f} GB. Choose a smaller model, or explain a file of its answers."
            )
        model = AutoModelForCausalLM.from_pretrained(name, trust_remote_code=False, dtype=torch.float32)
        return model.eval().requires_grad_(False), AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except InputError:
        raise
    except Exception as error:  # The hub, the network and each file format have errors of their own.
        reason = shorten(" ".join(str(error).split()), 220)
        raise InputError(
            f"Cannot load the language model {name!r} ({reason}). Check its name or folder; if it is gated, run "
            "`hf auth login`; if you are offline, give a folder. Models that bring their own code are not run."
        ) from None


def _with_prefix(prefix: list[int], model: Any) -> Call:
    """The part of the prompt that every problem shares is run once, and only the wanted logits are made."""
    with torch.no_grad():
        cache = model(torch.tensor([prefix]), use_cache=True).cache if prefix else None

    def call(tokens: Tokens, at: Sequence[int] | None) -> Logits:
        wanted = 0 if at is None else torch.tensor(list(at))
        return model(tokens, cache=_repeated(cache, len(tokens)), logits_to_keep=wanted).logits

    return call


def _repeated(cache: Any, times: int) -> Any:
    if cache is not None:
        cache = copy.deepcopy(cache)
        cache.batch_repeat_interleave(times)
    return cache


class _Writer:
    """Greedy continuations of the prompt."""

    def __init__(self, model: Any, tokenizer: Any, prompt: str, digits: int) -> None:
        self.model, self.tokenizer, self.prompt, self.digits = model, tokenizer, prompt, digits
        self._examples = sampling.random_problems(DECIMAL, digits, 40, sampling.generator(0)).numbers()
        prompts = [self._prompt_tokens(a, b) for a, b in [*self._examples, (0, 0)]]
        self.prefix = list(os.path.commonprefix([tokens[:-1] for tokens in prompts]))
        with torch.no_grad():
            self._cache = model(torch.tensor([self.prefix]), use_cache=True).cache if self.prefix else None
        self._check_cache(torch.tensor(prompts[:1]))

    @torch.no_grad()
    def _check_cache(self, tokens: Tokens) -> None:
        """A model that ignored its cache would answer without having seen the problem."""
        try:
            cache = _repeated(self.model(tokens[:, :-1], use_cache=True).cache, 1)
            resumed, whole = self.model(tokens[:, -1:], cache=cache).logits[0, -1], self.model(tokens).logits[0, -1]
            works = torch.allclose(resumed, whole, atol=0.02, rtol=1e-3)
        except (AttributeError, TypeError, NotImplementedError):
            works = False
        if not works:
            raise InputError("This model cannot go on from a cached prompt. Give `explain` a function that calls it.")

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False)

    def _prompt_tokens(self, a: int, b: int, answer: str = "") -> list[int]:
        return self.tokenizer.encode(self.prompt.replace("{a}", str(a)).replace("{b}", str(b)) + answer)

    def seconds_per_problem(self) -> float:
        start = time.perf_counter()
        self.texts(self._examples[:16])
        return (time.perf_counter() - start) / 16

    def texts(self, pairs: Sequence[tuple[int, int]]) -> list[str]:
        prompts, groups = [self._prompt_tokens(a, b) for a, b in pairs], defaultdict(list)
        for row, tokens in enumerate(prompts):
            groups[len(tokens), tokens[: len(self.prefix)] == self.prefix].append(row)
        texts: dict[int, str] = {}
        for (_, shares_prefix), rows in groups.items():
            for start in range(0, len(rows), _BATCH):
                batch, skipped = rows[start : start + _BATCH], len(self.prefix) if shares_prefix else 0
                rest = torch.tensor([prompts[row][skipped:] for row in batch])
                texts |= zip(batch, self._continue(rest, self._cache if shares_prefix else None), strict=True)
                announce("asking the model", len(texts), len(pairs))
        return [texts[row] for row in range(len(pairs))]

    @torch.no_grad()
    def _continue(self, tokens: Tokens, cache: Any) -> list[str]:
        cache, written, texts = _repeated(cache, len(tokens)), tokens[:, :0], []
        for _ in range(self.digits + 1 + _SPARE_TOKENS):
            output = self.model(tokens, cache=cache, use_cache=True, logits_to_keep=1)
            cache, tokens = output.cache, output.logits[:, -1:].argmax(-1)
            written = torch.cat([written, tokens], dim=1)
            texts = self.tokenizer.batch_decode(written)
            if not any(_MAY_GO_ON.fullmatch(text) for text in texts):
                break
        return texts

    def layout(self) -> Layout | None:
        """The prompt as token ids, if the tokenizer really writes problems that way."""
        digit_tokens = [self.encode(str(digit))[-1] for digit in range(10)]
        if len(set(digit_tokens)) < 10 or self.prompt.index("{b}") < self.prompt.index("{a}"):
            return None
        (said,) = self.texts(self._examples[:1])
        gap = " " if said.startswith(" ") and not self.prompt[-1].isspace() else ""
        ones, twos = (self._prompt_tokens(digit, digit, gap + str(2 * digit))[len(self.prefix) :] for digit in (1, 2))
        places = [place for place, (one, two) in enumerate(zip(ones, twos, strict=False)) if one != two]
        if len(places) != 3 or len(ones) != len(twos):
            return None
        first, second, third = places
        separators = {"prefix": ones[:first], "plus": ones[first + 1 : second], "equals": ones[second + 1 : third]}
        layout = Layout.parse(
            {"digits": self.digits, "order": "highest-first", "digit_tokens": digit_tokens, "padded": False}
            | separators
        )
        for a, b in self._examples:
            by_layout = layout.encode(Problems.parse([f"{a}+{b}"], self.digits, DECIMAL))[0].tolist()
            if self.prefix + by_layout != self._prompt_tokens(a, b, gap + str(a + b)):
                return None
        return layout


class _TextAdder(Adder):
    """Its answer is the number that its text begins with."""

    def __init__(self, name: str, writer: _Writer, digits: int) -> None:
        def add(first: list[int], second: list[int]) -> list[str]:
            texts = writer.texts(list(zip(first, second, strict=True)))
            return [match[1] if (match := _NUMBER.match(text)) else f"text: {text}" for text in texts]

        self.name, self.digits, self.order = name, digits, "highest-first"
        self.budget = budget_for(writer.model)
        self._function = FunctionAdder(add, digits, batched=True)

    def answer(self, problems: Problems) -> Answers:
        answers = self._function.answer(problems)
        if stop := self._function.stop:  # The answers so far are kept, so asking again goes on from there.
            self._function.resume()
            raise KeyboardInterrupt if stop.interrupted else InputError(stop.reason)
        return answers


class LanguageNetwork(ModuleNetwork):
    has_users_layout = False

    def __init__(self, asked: Adder, layout: Layout, writer: _Writer) -> None:
        call_of = partial(_with_prefix, writer.prefix)
        super().__init__(asked.name, layout, writer.model, Named(), call_of, len(writer.prefix))
        self._asked = asked

    def answer(self, problems: Problems) -> Answers:
        return self._asked.answer(problems)

    def solves(self, problems: Problems, forced: Answers | None = None) -> Bool[Tensor, "problem"]:
        """Teacher forcing cannot tell whether it would have stopped."""
        return self.answer(problems).correct(problems)
