"""The digits as waves: which frequencies a model holds them in, and whether its answers need those.

Ten values, one for each digit, are a sum of waves. The wave of frequency k goes round k times from 0 to 10, so its
period is 10 / k. Adding digits turns such a wave by their sum, which drops the carry for free. The test is that of
Nanda et al. (2023): filter the logits to the key frequencies, and then filter those out.
"""

import random
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from interp.analysis.behaviour.accuracy import beats_a_constant
from interp.analysis.stats import Share
from interp.errors import InputError
from interp.subjects.networks.network import Network

ByDigit = Float[Tensor, "digit width"]

_PROBLEMS = 2000
# The key frequencies are the strongest in the digits' embeddings, as many as it takes to hold this share of the power.
_KEY_POWER = 0.8
# They must also stand out. The others may hold only this much of what random embeddings would give them.
_LEFT_TO_THE_OTHERS = 0.5
# The story holds if they keep this share of the right answers, and if without them under half stay right.
_ENOUGH, _NEEDED = 0.97, 0.5
_MOST_OTHER_SETS, _DRAWS_TO_SEE_ALL = 20, 25


@dataclass(frozen=True, eq=False)
class Frequencies:
    """Accuracies are of whole answers, teacher-forced, with only digits to choose from."""

    embeddings: ByDigit
    power: dict[int, float]  # each frequency's share
    key: list[int]  # the strongest first
    has_learned: bool
    intact: Share
    only_these: Share
    without_these: Share
    without_others: list[Share]  # the control: each other set of as many frequencies is filtered out

    @property
    def are_few(self) -> bool:
        return len(self.key) < len(self.power)

    @property
    def are_enough(self) -> bool:
        return self.only_these.value >= _ENOUGH * self.intact.value

    @property
    def are_needed(self) -> bool:
        return self.without_these.high < _NEEDED * self.intact.low

    @property
    def holds(self) -> bool:
        return self.has_learned and self.are_few and self.are_enough and self.are_needed


def power(by_digit: Float[Tensor, "digit *rest"]) -> Float[Tensor, "frequency *rest"]:
    """The variance over the digits that each frequency accounts for, from frequency 1 up."""
    base = len(by_digit)
    variance = torch.fft.rfft(by_digit, dim=0, norm="forward")[1:].abs().square()
    variance[: (base - 1) // 2] *= 2  # Each is a sine and a cosine, but for the wave that only alternates.
    return variance


def shares_of_power(by_digit: ByDigit) -> dict[int, float]:
    total = power(by_digit).sum(-1)
    return dict(enumerate((total / total.sum()).nan_to_num().tolist(), start=1))


def filtered(logits: Float[Tensor, "... digit"], kept: Collection[int]) -> Float[Tensor, "... digit"]:
    waves = torch.fft.rfft(logits)
    return torch.fft.irfft(waves * torch.tensor([k in kept for k in range(waves.shape[-1])]), logits.shape[-1])


def on_their_circle(embeddings: ByDigit, frequency: int) -> Float[Tensor, "digit 2"]:
    """The embeddings, seen in the plane in which that wave goes round."""
    centred = embeddings - embeddings.mean(0)
    wave = torch.fft.rfft(centred, dim=0)[frequency]
    plane, _ = torch.linalg.qr(torch.stack([wave.real, -wave.imag], dim=1))
    is_a_line = 2 * frequency == len(embeddings)  # That wave has no sine.
    return centred @ plane * torch.tensor([1.0, 0.0 if is_a_line else 1.0])


def key_frequencies(shares: dict[int, float], base: int) -> list[int]:
    """All of them, if none stand out."""
    strongest, at_random = sorted(shares, key=shares.__getitem__, reverse=True), shares_of_power(torch.eye(base))
    for count in range(1, len(strongest)):
        left, left_at_random = (sum(of[other] for other in strongest[count:]) for of in (shares, at_random))
        if left <= min(1 - _KEY_POWER, _LEFT_TO_THE_OTHERS * left_at_random):
            # Among many waves, one may lie beyond that share and still hold more than a random wave does.
            return strongest[:count] + [other for other in strongest[count:] if shares[other] > at_random[other]]
    return strongest


def frequencies(network: Network) -> Frequencies:
    if (table := network.adapter.token_embeddings()) is None:
        raise InputError(f"No token embeddings were found in {network.name}, and its frequencies are read from them.")
    problems = network.sample(network.budget.size(_PROBLEMS))
    encoded = network.encode(problems)
    embeddings = table[encoded.candidates]
    shares = shares_of_power(embeddings)
    key = key_frequencies(shares, len(embeddings))
    logits = network.run(encoded, at=encoded.positions.queries, vocabulary=encoded.candidates).logits

    def right(logits: Float[Tensor, "problem column digit"]) -> Bool[Tensor, "problem"]:
        return (logits.argmax(-1) == encoded.target_places).all(-1)

    def without(these: Collection[int]) -> Share:
        return Share.of(right(filtered(logits, shares.keys() - set(these))))

    rng, draws = random.Random(0), range(_DRAWS_TO_SEE_ALL * _MOST_OTHER_SETS)
    drawn = dict.fromkeys(frozenset(rng.sample(list(shares), len(key))) for _ in draws)
    others = (chosen for chosen in drawn if chosen != set(key))
    return Frequencies(
        embeddings,
        shares,
        key,
        has_learned=beats_a_constant(network, problems),
        intact=Share.of(right(logits)),
        only_these=Share.of(right(filtered(logits, key))),
        without_these=without(key),
        without_others=[without(chosen) for chosen in islice(others, _MOST_OTHER_SETS)],
    )
