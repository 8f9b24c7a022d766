"""The numbers in each summary are those of its figure, and the answer comes first."""

import re

import numpy as np
import pytest
from handmade import handmade_adder

import interp
from interp.results.parts import check_part

PERCENTAGE = re.compile(r"(?<![\d.<>])(\d+(?:\.(\d+))?)%")


def drawn_values(result, names):
    values = []
    for trace in (trace for name in names for trace in result.figure(name).data):
        for axis in ("x", "y", "z"):
            if (given := getattr(trace, axis, None)) is not None:
                values += np.array(given, dtype=float).flatten().tolist()
    return np.array([value for value in values if 0 <= value <= 1])


def assert_drawn(sentences, values):
    quoted = [match for sentence in sentences for match in PERCENTAGE.finditer(sentence)]
    assert quoted
    for match in quoted:
        rounding = 0.5 * 10 ** -len(match[2] or "") + 0.006  # A figure's data has four decimals.
        assert abs(100 * values - float(match[1])).min() <= rounding, match.string


def saying(pattern, result):
    """The sentences of its summary that have these words."""
    sentences = [sentence for sentence in result.summary if re.search(pattern, sentence)]
    assert sentences, f"No sentence says {pattern!r}."
    return sentences


# For each analysis: words of the sentences that quote figures, and which figures they quote.
CASES = {
    "evaluate": (interp.evaluate, ["right, of"], ["accuracy"]),
    "carry-breakdown": (interp.carry_breakdown, ["is lowest at", "Twins of"], ["depth"]),
    "explain": (interp.explain, ["^Where:"], ["where"]),
    "attention-map": (interp.attention_map, ["."], ["alignment"]),
    "probe": (lambda run: interp.probe(run, features="carry-in", problems=600), ["A probe reads"], ["carry-in"]),
    "scale": (lambda run: interp.scale(run, "9to2,6"), ["."], ["scale"]),
}


@pytest.mark.parametrize("command", CASES)
def test_a_summary_quotes_its_figure(one_layer_highest_first, command):
    analyse, patterns, figures = CASES[command]
    result = analyse(one_layer_highest_first)
    for pattern in patterns:
        assert_drawn(saying(pattern, result), drawn_values(result, figures))


def test_the_share_of_errors_in_a_column_is_that_of_its_bars(one_layer_highest_first):
    result = interp.carry_breakdown(one_layer_highest_first)
    by_column = np.zeros(5)
    for bars in result.figure("errors").data:
        by_column[list(bars.x)] += bars.y
    (sentence,) = saying("errors begin", result)
    assert ("in the tens", by_column.argmax()) == (re.search(r"in the \w+", sentence)[0], 1)
    assert_drawn([sentence], by_column[1:2] / by_column.sum())


def test_the_summaries_of_interventions_quote_their_figures(one_layer_highest_first):
    run = one_layer_highest_first
    mapped = interp.influence(run)
    assert_drawn([sentence.partition(". ")[0] for sentence in mapped.summary], drawn_values(mapped, ["influence"]))
    swapped = interp.swap_direction(run)
    assert_drawn(swapped.summary, drawn_values(swapped, ["direction"]))
    lens = interp.logit_lens(run)
    assert_drawn(lens.summary, np.array(lens.figure().data[0].z).mean(1))
    attributed = interp.attribution(run)
    most, total = map(float, re.findall(r"\d+\.\d+", saying("adds most", attributed)[0]))
    by_part = np.array(attributed.figure().data[0].z).mean(1)
    assert (most, total) == pytest.approx((by_part.max(), by_part.sum()), abs=0.03)
    patched = interp.patch(handmade_adder(), column=1, pairs=30)
    assert re.match(r"The carry into the tens passes through L\d\w+ at \w+\.", patched.summary[0])
    assert_drawn(patched.summary, drawn_values(patched, ["flipped"]))


def test_the_summaries_of_waves_training_and_lengths_quote_their_figures(baseline):
    waves = interp.neurons(baseline)
    assert_drawn(
        saying("with waves of", waves),
        np.sort(waves.figure("spectrum").data[0].y)[::-1].cumsum()[[len(waves.periods) - 1]],
    )
    through = interp.timeline(baseline)
    step = int(re.search(r"step ([\d,]+)", saying("first reached", through)[0])[1].replace(",", ""))
    assert all(dict(zip(line.x, line.y, strict=True))[step] >= 0.99 for line in through.figure("columns").data)
    by_length = interp.lengths(lambda a, b: (a + b) % 10**4, up_to=5, problems=100)
    assert_drawn(saying("first fails", by_length), drawn_values(by_length, ["lengths"]))


def test_attention_leads_with_the_head_that_matters(no_mask, order_blind):
    assert interp.attention_map(handmade_adder()).summary[0].startswith("L0H0 lines up the columns.")
    assert interp.attention_map(order_blind).summary[0].startswith("No head lines up the columns.")
    assert "to later tokens" in interp.attention_map(no_mask).summary[0]


def test_the_terminal_prints_the_answer_and_keeps_the_rest_for_evidence(cli, baseline, brief_directions):
    short, full = (cli("patch", baseline.path, "--pairs", 40, *flag).out for flag in ([], ["--evidence"]))
    assert "the carry into the hundreds" in short.splitlines()[1].lower()
    assert "95% interval" not in short
    assert "add --evidence" in short
    assert len(short.split()) < 350
    assert "95% interval" in full
    assert "add --evidence" not in full


def test_an_unknown_part_is_refused_and_a_groups_is_not():
    check_part("explain", [interp.explain.parts], "table", "Causes, model=a")
    with pytest.raises(interp.InputError, match="has no figure 'tests'"):
        check_part("explain", [interp.explain.parts], "figure", "tests")
