"""The terms that a reader may need to have explained. A sentence lists those that it uses."""

from enum import Enum, auto


class Term(Enum):
    """`results/glossary.py` says what each means, unless that depends on the task. Then its `Words` do."""

    # Notation, which nobody could guess.
    TOKEN_NAMES = auto()  # a0, or x0
    AT_A_TOKEN = auto()
    HEAD_NAMES = auto()
    MLP_NAMES = auto()
    NEURON_NAMES = auto()
    STREAM_NAMES = auto()
    TEACHER_FORCED = auto()
    FREE_RUNNING = auto()
    MOD = auto()
    DEPTH = auto()
    MAIN_INPUTS = auto()
    # The field's own words, which only a page has room to explain.
    D_MODEL = auto()
    D_MLP = auto()
    NINE_SHARE = auto()
    SEED = auto()
    ORDER = auto()
    CAUSAL_MASK = auto()
    POSITION_EMBEDDINGS = auto()
    TOKEN = auto()
    ATTENTION = auto()
    MLP = auto()
    HELD_OUT = auto()
    RESIDUAL_STREAM = auto()
    LOGIT = auto()
    CIRCUIT = auto()
    PROBE = auto()
    PATCHING = auto()
    CASCADE = auto()
    CASTING_OUT_NINES = auto()
