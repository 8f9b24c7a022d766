"""Plain words for a reader who is new to the subject."""

CAUSES = {
    "future-leak": "it copies the answer from the future",
    "memorised": "it knows only the problems that it was trained on",
    "other-function": "it computes something other than the sum",
    "miswritten": "it finds the sum but writes it wrongly",
    "approximate": "it gets near the sum, but not digit by digit",
    "order-blind": "it is blind to the order of the digits",
    "place-confusion": "it cannot tell some digits' places apart",
    "column-mixup": "it adds digits from the wrong columns",
    "carry": "it gets carries wrong",
    "unlearned-column": "it never learned a column",
    "malformed": "it writes no well-formed number",
    "unfinished": "its reply stops before the answer",
    "exception": "it raises an exception",
    "blind-spot": "it fails on one kind of problem",
    "unexplained": "no cause was shown",
    "none": "nothing is systematically wrong",
}

# Each is explained where a page first uses it. The key is a JavaScript pattern for its uses.
TERMS = {
    "seeds?": "A seed decides a model's starting weights and its training problems.",
    "ones-first|highest-first": "Ones-first writes an answer from its last digit, and highest-first as we read it.",
    "causal mask": "The causal mask stops each token from looking at later ones.",
    "position embeddings": "Position embeddings tell the model where each token stands.",
    "teacher[- ]forc(?:ed|ing)": "Teacher-forced: shown the right answer so far, as in training.",
    "free-running": "Free-running: writing its own answer, a digit at a time.",
    "carry depths?": "Carry depth: the farthest that one carry travels; 1 in 555+555, and 3 in 999+1.",
    "columns? \\d": "Columns count from 0, the ones.",
    "[abs]\\d": "a1, b1 and s1 are the tens digits of the two numbers and of their sum.",
    "held-out": "Held-out problems are the test set: they are never trained on.",
    "resample ablation": "Resample ablation replaces a part's output with its output on an unrelated problem.",
    "MLPs?": "An MLP works on each token by itself; an attention head moves information between tokens.",
    "circuit": "A circuit is a small set of attention links and MLPs that is enough to keep a model's answers.",
    "probes?": "A probe is a linear model that tries to read something off the model's activations.",
    "patching": "Activation patching copies an activation from one problem into another to see if the answer follows.",
    "cascades?": "In a cascade, one carry passes through columns that sum to 9.",
}
