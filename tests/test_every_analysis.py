"""Each analysis runs, lists its parts, and speaks of the arithmetic that it was given."""

import json
import re

import pytest
from handmade import handmade_adder
from reading import ANALYSES, analyse, parts_not_listed, what_a_reader_sees
from terms import terms_amiss

import interp
from interp.errors import DoesNotApply
from interp.results.tables import INTERVAL, readable

pytestmark = pytest.mark.usefixtures("verdicts_only", "brief_repairs", "brief_directions")

OF_BASE_TEN = [
    r"\b(tens|hundreds|thousands)\b",
    r"\b9s\b|\bnines?\d*\b",
    r"(column|digits) sums? to 9\b|\bsum[- ](is[- ])?9\b",
    r"(\bmod(ulo)?|%) 10\b",
    r"999\+1",
]
OF_ADDING = [
    r"\bcarr(y|ies|ied|ying)\d*\b",
    r"(?<!parts )(?<!weighted )\bsums?\d*\b(?! of (its|the) (parts|waves|squares))",
    r"\badders?\b|\b(can|to) add\b(?! to)|\badds,|\badds the (ones|tens|hundreds)|(?<!modular )\baddition\b",
    r"plus sign|\ba\d* ?\+ ?b\d*\b|\b\d+\+\d+\b",
    r"\b9s\b|\bnines?\d*\b",
]
OF_COLUMNS = [r"\bcolumns?\b", r"\bdigits?\b", r"\bcarr(y|ies)\d*\b", r"\bthe ones\b(?! that)|^ones$"]
FALSE_OF = {
    "subtracter": OF_ADDING,
    "base-2": OF_BASE_TEN,
    "base-16": OF_BASE_TEN,
    "modulo-97": OF_BASE_TEN + OF_COLUMNS,
}
# What a user types is the same for every arithmetic.
# And a line of a subtracter's program may really add one digit, among those that it takes away.
TYPED = re.compile(r"`[^`]*`|--[\w-]+|\bcarry-breakdown\b|\ba\d \+ b\d - b\d")
# To say that modular addition has no columns or carries, a sentence must name them.
DENIAL = re.compile(r"(modular addition|sums modulo 97)(, which)? ha(s|ve) (no|one)\b", re.IGNORECASE)


def uses(patterns, texts):
    """Each use of one of these patterns, with a little of the text around it."""
    texts = [TYPED.sub("", text) for text in texts]
    matches = (match for pattern in patterns for text in texts for match in re.finditer(pattern, text, re.IGNORECASE))
    return sorted({match.string[max(0, match.start() - 40) : match.end() + 40] for match in matches})


def false_words(key, texts):
    if key == "modulo-97":
        denials = [text for text in texts if DENIAL.search(text)]
        return uses(OF_BASE_TEN, denials) + uses(FALSE_OF[key], set(texts) - set(denials))
    return uses(FALSE_OF[key], texts)


def check_its_form(name, result):
    assert result.summary
    assert json.loads(result.to_json())["summary"] == result.summary
    assert parts_not_listed(getattr(interp, name), result) == []
    assert terms_amiss(result) == []
    for table in (table for section in result.sections for table in section.tables.values()):
        if table.use != "saved":  # Two columns with one name would be shown as one.
            shown = set(readable(table, result.words)) - {INTERVAL}
            assert len(shown) == len(set(table.rows) - {"low", "high"})


@pytest.mark.quick
def test_every_function_that_returns_a_result_about_a_model_is_among_the_analyses():
    functions = {name: getattr(interp, name) for name in interp.__all__}
    own = {name for name, function in functions.items() if function.__module__.startswith("interp.analyses.")}
    assert own - {*ANALYSES, "predict"} == {"problems"}


@pytest.mark.quick
@pytest.mark.parametrize("name", sorted({*ANALYSES, "predict"}))
def test_an_analysis_runs_and_can_be_shown(one_layer_highest_first, tmp_path, name):
    result = analyse(name, one_layer_highest_first, tmp_path)
    check_its_form(name, result)
    assert result.title in repr(result)
    assert all(chart.caption and chart.draw().data for chart in result.charts.values())


@pytest.mark.parametrize("name", sorted({*ANALYSES, "predict"}))
@pytest.mark.parametrize("key", FALSE_OF)
def test_a_reader_sees_no_word_of_decimal_addition_where_it_is_false(stored_run, tmp_path, key, name):
    try:
        result = analyse(name, stored_run(key), tmp_path)
    except DoesNotApply as refusal:
        assert key == "modulo-97"
        assert false_words(key, [str(refusal)]) == []
    else:
        check_its_form(name, result)
        assert false_words(key, what_a_reader_sees(result)) == []


@pytest.mark.parametrize("key", FALSE_OF)
def test_nor_in_the_verdict_on_a_broken_model(stored_run, key):
    verdict = interp.explain(interp.lesion(stored_run(key), "L0MLP", mode="mean"), problems=500)
    assert false_words(key, what_a_reader_sees(verdict)) == []


def test_decimal_addition_does_use_each_forbidden_word(one_layer_highest_first, tmp_path):
    """A pattern that nothing ever matched would forbid nothing."""
    names = ("attention_map", "carry_breakdown", "circuit", "influence", "neurons", "probe")
    texts = [text for name in names for text in what_a_reader_sees(analyse(name, one_layer_highest_first, tmp_path))]
    texts += interp.circuit(handmade_adder()).summary
    assert [pattern for pattern in OF_BASE_TEN + OF_ADDING + OF_COLUMNS if not uses([pattern], texts)] == []


@pytest.mark.parametrize("key", FALSE_OF)
def test_a_users_own_feature_keeps_its_name(stored_run, key):
    features = {"half the sum": lambda a, b: (a + b) / 2, "carry in the tens": lambda a, b: a > b}
    result = interp.probe(stored_run(key), features=features, columns=0, problems=300)
    for name in features:
        assert name in what_a_reader_sees(result)
        assert name in result.to_json()
        assert name in " ".join(result.summary).lower()
