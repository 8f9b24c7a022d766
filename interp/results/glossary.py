"""What each term means, for a reader who is new to the subject.

No text is searched for terms. A sentence is given its own when it is written, by `with_terms`, and whatever shows the
sentence can then explain them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from interp.subjects.networks.sites import Kind, Site
from interp.task.terms import Term
from interp.task.variables import Variable
from interp.task.words import Words, joined

_NAMED_LIKE = {
    Kind.HEAD: Term.HEAD_NAMES,
    Kind.MLP: Term.MLP_NAMES,
    Kind.NEURON: Term.NEURON_NAMES,
    Kind.STREAM_MID: Term.STREAM_NAMES,
    Kind.STREAM_OUT: Term.STREAM_NAMES,
}


@dataclass(frozen=True)
class Place:
    """A place of the answer that a sentence names, such as "column 4"."""

    number: int


Named = Term | Site | Variable | Place


class Sentence(str):
    """Text that knows which terms it uses, and which parts, variables and places it names."""

    terms: tuple[Named, ...] = ()


def with_terms(*pieces: str | Named | Sequence[Named], places: Iterable[int] = ()) -> Sentence:
    """The texts among the pieces, joined by spaces. It has their terms, and every other piece is a term or several."""
    sentence = Sentence(" ".join(piece for piece in pieces if isinstance(piece, str) and piece))
    for piece in (*pieces, [Place(int(place)) for place in places]):
        if isinstance(piece, str):
            sentence.terms += (*terms_of(piece),)
        else:
            sentence.terms += (piece,) if isinstance(piece, Named) else (*piece,)
    return sentence


def terms_of(*texts: str) -> list[Named]:
    return [term for text in texts if isinstance(text, Sentence) for term in text.terms]


def labels(variables: Sequence[Variable], words: Words) -> Sentence:
    """Such as "a0, b0 and carry1"."""
    return with_terms(joined([words.label(variable) for variable in variables]), *variables)


def _notation(words: Words) -> dict[Term, str]:
    return words.notation | {
        Term.HEAD_NAMES: "L0H0 is attention head 0 of layer 0, the first layer.",
        Term.MLP_NAMES: "L0MLP is the MLP of layer 0, a small network that works on each token by itself.",
        Term.NEURON_NAMES: "L0N5 is neuron 5 of the MLP in layer 0.",
        Term.STREAM_NAMES: "L0 mid and L0 post are the residual stream after layer 0's attention and after its MLP.",
        Term.TEACHER_FORCED: (
            "Teacher-forced means that the model reads the true answer, as in training, in place of its own."
        ),
        Term.FREE_RUNNING: f"Free-running means that the model writes its own answer, a {words.symbol} at a time.",
    }


def _of_the_field(words: Words) -> dict[Term, str]:
    return {
        Term.D_MODEL: "d_model is the length of the vector at each token.",
        Term.D_MLP: "d_mlp is the number of neurons in an MLP.",
        Term.SEED: "A seed decides a model's random starting weights and its training problems.",
        Term.CAUSAL_MASK: "The causal mask stops each token from looking at later ones during training.",
        Term.POSITION_EMBEDDINGS: f"Position embeddings tell the model where in the {words.problem} each token stands.",
        Term.TOKEN: f"A token is one symbol of the {words.problem}.",
        Term.ATTENTION: (
            "An attention head moves information between tokens. Its attention is how much it looks at each."
        ),
        Term.MLP: "An MLP is the part of a layer that works on each token by itself.",
        Term.HELD_OUT: "Held-out problems are never trained on.",
        Term.RESIDUAL_STREAM: "The residual stream is the vector at each token, which every part reads and adds to.",
        Term.LOGIT: "A logit is the model's score for a possible next token.",
        Term.CIRCUIT: "A circuit is a small set of attention links and MLPs that is enough to keep a model's answers.",
        Term.PROBE: "A probe is a linear model that tries to read something off the model's activations.",
        Term.PATCHING: (
            "Activation patching copies an activation from one problem into another, to see if the answer follows."
        ),
    } | words.terms


def meanings(terms: Iterable[Named], words: Words, only_notation: bool = False) -> list[str]:
    """A sentence on each, without repeats. A term that needs none in this task is passed over."""
    known = _notation(words) | ({} if only_notation else _of_the_field(words))

    def explained(term: Named) -> list[str | None]:
        match term:
            case Site(kind):
                return explained(_NAMED_LIKE[kind]) if kind in _NAMED_LIKE else []
            case Variable():
                return [words.explain(term)]
            case Place(number):
                return [words.explain_place(number)]
            case Term.AT_A_TOKEN:
                return [known.get(Term.TOKEN_NAMES), known.get(term)]
        return [known.get(term)]

    return list(dict.fromkeys(meaning for term in terms for meaning in explained(term) if meaning))


def notation_explained(words: Words, texts: Iterable[str]) -> list[str]:
    """For the terminal and a notebook: how to read the task's problems, and the notation of these sentences."""
    return [*words.note, *meanings(terms_of(*texts), words, only_notation=True)]
