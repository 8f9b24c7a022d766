"""The sentence that ends each figure's caption: how the model was run, and on how many problems."""

from interp.results.glossary import with_terms
from interp.subjects.ladder import Adder, Subject
from interp.subjects.networks.network import Network
from interp.task.terms import Term
from interp.task.words import Words


def _over(words: Words, count: int | None) -> str:
    if count is not None and count <= 1:
        return f"on one {words.problem}"
    return f"averaged over {'many' if count is None else f'{count:,}'} {words.problem}s"


def weights(words: Words) -> str:
    return f"This is read from the weights, so no {words.problem} was asked."


def forced(words: Words, count: int | None = None) -> str:
    return with_terms(f"Teacher-forced, {_over(words, count)}.", Term.TEACHER_FORCED)


def free(words: Words, count: int | None = None) -> str:
    return with_terms(f"Free-running, {_over(words, count)}.", Term.FREE_RUNNING)


def of_answers(subject: Subject, count: int | None = None) -> str:
    """Only a model can be teacher-forced. A function or a file just has its answers."""
    if isinstance(subject, Network):
        return free(subject.words, count)
    whose = "its own answers" if isinstance(subject, Adder) else "the answers given"
    return f"From {whose}, {_over(subject.words, count)}."
