"""One entry for each cause, with all that is said of it whatever its formula."""

from dataclasses import dataclass

from interp.analyses.verdict.measure.causes import Cause
from interp.task.words import Words


@dataclass(frozen=True)
class Entry:
    """In its texts, `{words.carry}` and the like stand for the task's own words."""

    gist: str  # in few enough words that several seeds can be said to do the same
    does: str = ""  # completes "It ...", where no formula says more. `{where}` names its columns.
    figures: tuple[str, ...] = ("column", "depth")  # those that show it best, the most telling first


CAUSES = {
    Cause.FUTURE_LEAK: Entry(
        "it learns to copy the answer, which is not there in a test",
        "learned to copy {words.symbol}s from the true answer, which it is shown in training. "
        "In a test there is nothing to copy",
        ("attention", "column"),
    ),
    Cause.MEMORISED: Entry(
        "it knows only the problems that it was trained on",
        "has memorised the problems that it was trained on, and has not learned to {words.solve} others",
    ),
    Cause.ORDER_BLIND: Entry(
        "it is blind to the order of the {words.symbol}s",
        "sees which {words.symbol}s there are, but hardly their order",
        ("influence", "attention"),
    ),
    Cause.OTHER_FUNCTION: Entry("it computes something other than the {words.answer}"),
    Cause.MISWRITTEN: Entry("it finds the {words.answer} but writes it wrongly"),
    Cause.APPROXIMATE: Entry("it gets near the {words.answer}, but not exactly"),
    Cause.PLACE_CONFUSION: Entry("it mixes up the places of some {words.symbol}s", figures=("influence", "attention")),
    Cause.COLUMN_MIXUP: Entry("it {words.solve}s digits from the wrong columns", figures=("influence", "attention")),
    Cause.CARRY: Entry("it gets {words.carries} wrong", figures=("amount", "where", "depth")),
    Cause.UNLEARNED_COLUMN: Entry(
        "it never learned one of the columns",
        "cannot work out {where}: it does about as well there as a guess",
        ("column", "attention"),
    ),
    Cause.WRONG_SIGN: Entry(
        "it leaves out a minus sign, or writes one that is not due", "gives its answer the wrong sign"
    ),
    Cause.MALFORMED: Entry(
        "it writes no well-formed number", "gives an answer that is no whole number, or that does not end in place"
    ),
    Cause.UNFINISHED: Entry("its reply stops before the answer", "stops before it has given an answer"),
    Cause.EXCEPTION: Entry("it raises an exception", "raises an exception"),
    Cause.BLIND_SPOT: Entry("it fails on one kind of problem"),
    Cause.UNEXPLAINED: Entry("no main cause was found for its errors"),
    Cause.NONE: Entry("no failure is found", figures=("circuit",)),
}


def name(cause: Cause, words: Words) -> str:
    """For a reader. In JSON a subtracter's cause is `carry` too."""
    return words.step(cause.value)


def gist(cause: Cause, words: Words) -> str:
    return CAUSES[cause].gist.format(words=words)


def does(cause: Cause, words: Words, where: str = "") -> str:
    return CAUSES[cause].does.format(words=words, where=where)


def leans_on_the_future(words: Words) -> str:
    """A leak that is not shown to be copying."""
    return f"relies on {words.symbol}s of the true answer that are still to come, which only training shows it"
