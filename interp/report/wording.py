"""The phrases of a page that depend on its task. The templates and the scripts are handed these."""

from collections.abc import Sequence

from interp.results.glossary import with_terms
from interp.task.arithmetic import numerals
from interp.task.arithmetic.rules import DECIMAL
from interp.task.arithmetic.task import ArithmeticTask
from interp.task.arithmetic.words import ArithmeticWords
from interp.task.protocol import Task
from interp.task.terms import Term
from interp.task.words import Words


def for_scripts(task: Task) -> dict[str, str]:
    words = task.words
    general = {"problem": words.problem, "symbol": words.symbol, "problems": words.problems(task.digits)}
    return general | ({"carries": words.carries} if isinstance(words, ArithmeticWords) else {})


def for_typing(task: ArithmeticTask, longest: int) -> dict[str, str]:
    """What the playground says of a problem that it cannot read, and of one that is too long."""
    arithmetic = task.arithmetic
    sign, example = ("minus", "67-58") if task.words.subtracts else ("plus", "58+67")
    how = f"like {example}" if numerals.radix(arithmetic) == 10 else f"in base {arithmetic.base}"
    limit = f"of up to {longest} digit{'s' * (longest > 1)}"
    if not task.has_carries:
        how, limit = f"like {task.examples[1]}", f"below {arithmetic.base}"
    return {"how": f"Write two whole numbers with a {sign} between them, {how}.", "limit": f"numbers {limit}"}


def what_is_read(tasks: Sequence[Task], words: Words) -> str:
    """Completes "We trained small transformers to read ...". `words` are those that the tasks share."""
    if any(task.words != words for task in tasks):
        return "a problem"
    example = tasks[0].examples[1]
    if not isinstance(words, ArithmeticWords):
        return f"a {words.problem} such as {example}"
    base = words.arithmetic.base
    kind = "" if base == 10 else f" in base {base}"
    if not words.arithmetic.has_carries:
        kind = f" modulo {base}"
    return f"a {words.problem}{kind} such as {example}="


def measures(words: Words, holds: float) -> dict[str, tuple[str, str]]:
    """The name of each measure of results.csv, and what it is. Those with a number are given by their stems."""
    deepest, depth_is = "greatest depth handled", "Depth is how hard a problem is, counted from 0."
    at_depth, numbered = "of that depth", "The answer's positions are numbered as in results.csv."
    read, each = "each carry or borrow", f"each {words.place}'s best head gives to that {words.place}'s {words.sources}"
    aligned = f"{each}, averaged over the {words.place}s and many {words.problem}s"
    if isinstance(words, ArithmeticWords) and words.arithmetic.has_carries:
        example = ": 111+222 has depth 0, and 999+001 has depth 3" if words.arithmetic == DECIMAL else ""
        deepest = f"deepest {words.carry} handled"
        depth_is = f"A {words.carry}'s depth is how many columns it travels{example}."
        at_depth = f"whose longest {words.carry} goes that far"
        numbered = f"Column 0 is the {'ones' if words.arithmetic.base == 10 else 'rightmost'}."
        read = f"the {words.carry_into('each column')}"
    elif isinstance(words, ArithmeticWords):
        aligned = "the best head gives to the two numbers, averaged over many sums"
        numbered = "The answer is a single number."
    known = {
        "free_running": ("accuracy", "It is the share of test problems that are wholly right, free-running."),
        "handles_depth": (
            deepest,
            f"{depth_is} A model handles a depth unless, free-running, it is shown to be under {holds:.0%} there or "
            "at a lower depth.",
        ),
        "alignment": ("alignment", f"It is the share of its attention that {aligned}, teacher-forced."),
        "carry_probe": (
            f"{words.step('carry')} probe",
            f"It is how well a linear probe reads {read} at its best site, teacher-forced. Chance is 50%, and an "
            "untrained model may beat that too: `interp probe` has the controls.",
        ),
        "on_training": ("accuracy on its training problems", "It is free-running."),
        "on_withheld": ("accuracy on withheld problems", "It is free-running."),
        "teacher_forced": (
            "teacher-forced accuracy",
            f"Each {words.symbol} is predicted after the right ones before it.",
        ),
        "depth": (f"accuracy at {words.depth} {{}}", f"It is free-running, on test problems {at_depth}."),
        "column": (f"right {words.symbol}s in {words.place} {{}}", f"{numbered} It is free-running, on test problems."),
    }
    forced = ("alignment", "carry_probe", "teacher_forced")
    return {
        key: (name, with_terms(meaning, Term.TEACHER_FORCED if key in forced else Term.FREE_RUNNING))
        for key, (name, meaning) in known.items()
    }
