"""The product never searches its sentences for terms, so the tests do: is each one explained, and nothing else?"""

import re

from reading import labels_in

from interp.results.glossary import meanings, terms_of
from interp.task.terms import Term
from interp.task.variables import Variable

USES = {
    Term.TOKEN_NAMES: r"[absxyt]\d+|scratchpad|at (the token )?(\W(?!\w)|EOS)",
    Term.AT_A_TOKEN: r"at (the token )?([absxyt]\d+|\W(?!\w)|EOS)",
    Term.HEAD_NAMES: r"L\d+H\d+",
    Term.MLP_NAMES: r"L\d+MLP",
    Term.NEURON_NAMES: r"L\d+N\d+",
    Term.STREAM_NAMES: r"L\d+ (mid|post)",
    Term.TEACHER_FORCED: "teacher-forced",
    Term.FREE_RUNNING: "free-running",
    Term.MOD: r"mod \d+|with the \w+ modulo \d+",
    Term.DEPTH: "depths?",
    Term.MAIN_INPUTS: "main inputs",
}
OF_THE_FIELD = {
    Term.TOKEN: "tokens?",
    Term.ATTENTION: "attention|heads?",
    Term.MLP: "MLPs?",
    Term.HELD_OUT: "held-out",
    Term.RESIDUAL_STREAM: "residual stream",
    Term.LOGIT: "logits?",
    Term.CIRCUIT: "circuit",
    Term.PROBE: "probes?",
    Term.CAUSAL_MASK: "causal mask",
    Term.CASCADE: "cascades?",
    Term.CASTING_OUT_NINES: "casting out nines",
}


def _patterns(words):
    """For each meaning, a pattern for the text that needs it, and whether a reader must always be given it."""
    known = {}
    for term, uses in (USES | OF_THE_FIELD).items():
        for meaning in meanings([term], words)[-1:]:
            known.setdefault(meaning, (uses, term in USES))
    for name in ("written", "kind", "carry_in", "sum", "sum_digit", "starts", "passes"):
        if meaning := words.explain(Variable(name, 1)):
            known[meaning] = (words.label(Variable(name, 1))[:-1] + r"\d+", True)
    if meaning := words.explain_place(9):
        known.setdefault(meaning, (r"columns? \d+|columns from \d+", True))
    return known


def mismatches(texts, words, labels=()):
    """Of texts that are read together, and of the labels in their figure."""
    given, found = meanings(terms_of(*texts), words), []
    for meaning, (uses, is_notation) in _patterns(words).items():
        pattern = re.compile(rf"\b({uses})(?!\w)", re.IGNORECASE)
        if meaning in given and not pattern.search(" ".join([*texts, *labels])):
            found.append(f"Explained but not used: {meaning}")
        if meaning not in given and is_notation and (use := pattern.search(" ".join(texts))):
            found.append(f"Used but not explained: {use.string[max(0, use.start() - 40) : use.end() + 20]}")
    return found


def terms_amiss(result):
    """In its answer, in that with its evidence, and in each of its figures."""
    found = mismatches(result.summary, result.words) + mismatches([*result.summary, *result.details], result.words)
    for name, chart in result.charts.items():
        labels = [chart.heading, *labels_in(chart.draw().to_dict())]
        found += [f"{name}: {each}" for each in mismatches([chart.caption], result.words, labels)]
    return list(dict.fromkeys(found))
