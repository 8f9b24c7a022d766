"""Whether a model is right on every problem: the outcome first, and then exactly what was shown."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from interp.analyses.verify.measure import plans
from interp.analyses.verify.measure.plans import Leak
from interp.analyses.verify.measure.proving import Attempt, Obstacle
from interp.analyses.verify.measure.search import is_a_plain_run
from interp.analyses.verify.measure.verify import Verification
from interp.results.glossary import with_terms
from interp.results.phrases import counted, percent
from interp.results.result import Result
from interp.results.section import Section, Table
from interp.subjects.networks.network import Network
from interp.subjects.networks.run import Run
from interp.task.sampling import MAX_PROBLEMS
from interp.task.terms import Term

_MOST_PRINTED, _MOST_IN_JSON = 5, 1000
_OBSTACLES = {
    Obstacle.TASK: "the bounds are only for the built-in decimal addition and subtraction",
    Obstacle.NOT_A_RUN: "the bounds are only for a run of `interp train`, with no lesion or edit",
    Obstacle.ARCHITECTURE: (
        "the bounds are only for one or two causal layers with learned positions and ReLU, and with no hint and no "
        "ablation in code"
    ),
    Obstacle.CARRIES_AHEAD: (
        "it writes its highest digit first. That digit depends on every column, so no few cases can stand for all"
    ),
}


def show(network: Network, verified: Verification) -> Result:
    failures = verified.failures[:MAX_PROBLEMS]
    said = network.answer(failures).texts(failures) if len(failures) else []
    wrong = pd.DataFrame({"problem": failures.texts(), "answer": failures.answer_texts(failures.answer), "said": said})
    summary = [*outcome(network, verified)]
    can_be_repaired = isinstance(network, Run) and is_a_plain_run(network) and network.causal
    if can_be_repaired and (len(failures) or (verified.status == "open" and not verified.obstacle)):
        summary.append("`interp repair` fine-tunes a copy, and tries to prove that.")
    tables = {
        "failures": Table("Failures", wrong, "saved"),
        "smallest": Table("The smallest failures that were found", wrong[:_MOST_PRINTED], "answer"),
    }
    section = Section("verify", "Is it always right?", summary, list(_evidence(verified)), tables)
    data = brief(network, verified) | {"counterexamples": wrong[:_MOST_IN_JSON]}
    return Result(f"Verifying {network.name}", [section], data, network.words)


def brief(network: Network, verified: Verification) -> dict[str, Any]:
    """docs/json-keys.md explains these."""
    attempt, is_bounded = verified.attempt, verified.status == "proved" and verified.method == "bounds"
    return {
        "status": verified.status,
        "method": verified.method,
        "problems": network.task.count if is_bounded else verified.asked.tried,
        "failures": len(verified.failures) if verified.method == "census" else None,
        "found": len(verified.failures),
        "margin": attempt.margin if attempt and is_bounded else verified.asked.least_margin,
        "cases": attempt and attempt.cases,
        "open_cases": attempt and attempt.open_cases,
        "leak": attempt and attempt.leak.share,
    }


def outcome(network: Network, verified: Verification, name: str = "It") -> Iterator[str]:
    words, tried, found, attempt = network.words, verified.asked.tried, len(verified.failures), verified.attempt
    problems = words.problems(network.digits) + " that its layout can write" * (not network.layout.writes_every_problem)
    exactly = f"always writes its likeliest token. It says nothing of {words.problem}s of another length"
    if verified.method == "census":
        if found:
            yield f"Fails. {name} was asked all {tried:,} {problems}, and gets {found:,} of them wrong."
        else:
            yield f"Proved. {name} was asked all {tried:,} {problems}, and gets every one right."
            yield f"That is as this machine computes it, when it {exactly}."
            if network.has_users_layout and network.layout.eos is None and not getattr(network.layout, "padded", True):
                yield "Its layout has no end token, so it was given as many turns as each right answer has tokens."
    elif found:
        yield f"Fails. {name} gets at least {found:,} of the {problems} wrong."
        if verified.method == "search":
            yield "These were sought out, so their number does not say how often it fails."
        else:
            yield "The search missed these. They come from cases that the proof could not close."
    elif attempt and attempt.proves:
        yield f"Proved. {name} gets all {network.task.count:,} {problems} right."
        yield (
            f"Only a few digits can matter at each token, so {attempt.cases:,} cases stand for them all. In every "
            f"case, the right token's logit is at least {int(100 * attempt.margin) / 100:.2f} ahead of any other's."
        )
        yield "The proof is of real numbers. That lead is over 100 times float32's rounding, which is only estimated."
        yield f"It holds when the model {exactly}."
    else:
        yield f"Open. No failure was found in {tried:,} {problems}, and there is no proof."
        if verified.obstacle:
            yield f"There are too many to ask them all, and {_OBSTACLES[verified.obstacle]}."
        elif attempt:
            yield _in_the_way(network, attempt)


def _in_the_way(network: Network, attempt: Attempt) -> str:
    leak, cases = attempt.leak, f"{attempt.open_cases:,} of the {attempt.cases:,} cases that were tried stay open."
    if leak.share > plans.floors_for(network.anatomy.layers)[leak.head.layer or 0]:
        where = f"{leak.head.label} at {network.layout.positions().roles[leak.position]}"
        leaking = f"{where} leaks up to {leak_size(leak)} of its attention to others"
        need = "A proof needs each head to read only a few tokens."
        return with_terms(need, f"But {leaking}, and {cases}", leak.head, Term.AT_A_TOKEN)
    return f"No head was seen to leak, but {cases} Their bounds do not show a margin of {attempt.required:.2g}."


def leak_size(leak: Leak) -> str:
    is_tiny = 0 < leak.share < 1e-3
    return f"1 part in {float(f'{1 / leak.share:.1g}'):,.0f}" if is_tiny else percent(leak.share)


def _evidence(verified: Verification) -> Iterator[str]:
    asked, attempt = verified.asked, verified.attempt
    how = "The census" if verified.method == "census" else "The search"
    yield with_terms(
        f"A token's margin is how far the right token's logit is ahead of any other's, teacher-forced. {how} asked "
        f"{counted(asked.tried, 'different problem')}, and their least margin is {asked.least_margin:.2f}.",
        [Term.LOGIT, Term.TEACHER_FORCED],
    )
    if verified.status == "fails" and asked.least_margin > 0 and not attempt:
        yield "So it fails only when it runs free, and reads what it has itself written."
    if attempt:
        yield (
            f"A case counts as closed if its bound is over {attempt.required:.2g}, which is at least 100 times the "
            "estimate of float32's rounding. Problems of the cases with the lowest bounds were also asked."
        )
