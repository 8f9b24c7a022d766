import json
import math
import re
from itertools import combinations

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from handmade import handmade_adder

import interp
from interp import InputError
from interp.analyses.circuit.measure.circuit import find_circuit
from interp.analyses.comparison.measure import most_alike, outline
from interp.analyses.comparison.show.comparison import beside_baseline
from interp.analyses.direction.measure import carry_direction
from interp.analyses.tools.lookup import Values
from interp.model import hooked
from interp.model.spec import ModelSpec
from interp.subjects.networks.models import LiveNetwork
from interp.task.arithmetic.rules import DECIMAL
from interp.task.arithmetic.task import ArithmeticTask
from interp.task.spec import ArithmeticSpec
from interp.task.variables import Variable


@pytest.fixture(scope="module")
def handmade():
    return interp.circuit(handmade_adder())


def test_the_circuit_and_variables_of_a_handmade_adder_come_out_exactly(handmade):
    keys = ("component", "token", "reads", "computes")
    assert [tuple(part[key] for key in keys) for part in handmade.parts] == [
        ("L0H0", "b1", ["a1", "b1"], ["sum1"]),
        ("L0H0", "b0", ["a0", "b0"], ["sum0"]),
        ("L0H0", "s2", ["a1", "b1"], ["sum1"]),
        ("L0H0", "s1", ["a0", "b0"], ["sum0"]),
        ("L0MLP", "b1", [], ["kind1"]),
        ("L0MLP", "b0", [], ["carry1"]),
        ("L0MLP", "s2", [], ["sum1"]),
        ("L0MLP", "s1", [], ["sum0"]),
        ("L1H0", "=", ["b1", "b0"], ["carry2"]),
        ("L1H0", "s2", ["b0"], ["carry1"]),
        ("L1MLP", "=", [], ["s2"]),
        ("L1MLP", "s2", [], ["s1"]),
        ("L1MLP", "s1", [], ["s0"]),
    ]
    assert all(part["keeps"] == 1 > 0.6 > part["control"] for part in handmade.parts)
    assert [stage["keeps"] for stage in handmade.stages] == [1, 1, handmade.program_accuracy] == [1, 1, 1]
    assert (handmade.kept, handmade.of, handmade.accuracy, handmade.redundant) == (18, 2 * (4 * 36 + 8), 1, [])
    assert handmade.random_accuracy < 0.05
    assert [row["accuracy"] for row in handmade.by_depth] == [1, 1, 1]


def test_the_diagram_uses_the_words_of_the_steps(handmade):
    labels = {label for trace in handmade.figure().data for label in trace.text or ()}
    assert labels == {label for part in handmade.parts for label in part["computes"]}


def test_a_part_is_never_said_to_compute_what_cannot_reach_it():
    seen = [Variable("digit_a", 2), Variable("digit_b", 2), Variable("answer", 3)]
    task, carry = ArithmeticTask(DECIMAL, 3), Variable("carry_in", 2)
    assert carry not in task.following_from(seen)
    assert carry in task.following_from([*seen, Variable("answer", 2)])


def test_what_follows_from_some_digits_is_determined_by_them():
    task = ArithmeticTask(DECIMAL, 2)
    values, digits = Values(next(task.every_problem())), task.inputs + task.outputs
    for seen in (some for count in range(len(digits) + 1) for some in combinations(digits, count)):
        assert all(values.determine(seen, variable) for variable in task.following_from(seen))


def test_the_carry_is_found_as_a_direction_and_a_scrambled_variable_is_not(handmade):
    tens = handmade.carry[0]
    assert tens["column"] == 1
    assert tens["interchange"] > 0.95 > 0.6 > tens["scrambled"] > 0.3  # Chance is a half.
    assert any("the carry into the tens is one direction" in sentence for sentence in handmade.details)
    at_the_end = next(row for row in handmade.carry_sites if (row["column"], row["site"]) == (1, "L1 post"))
    assert at_the_end["whole_stream"] < 0.2  # That hands over the donor's digit, which twins would take for its carry.


def test_the_swap_and_the_circuit_give_one_answer_about_a_carry(handmade):
    swap, tens = interp.swap_direction(handmade_adder(), column=1), handmade.carry[0]
    best = next(row for row in swap.sites if (row["site"], row["token"]) == (tens["site"], tens["token"]))
    assert (best["interchange"], swap.scrambled) == (tens["interchange"], tens["scrambled"])
    assert swap.used
    assert best["used"]
    assert swap.summary[0].startswith("The carry into the tens is one direction")


def test_a_slow_model_is_searched_for_a_direction_only_when_a_user_asks():
    slow = handmade_adder()
    slow.budget.per_sample = 200
    with pytest.raises(InputError, match="give --pairs 400"):
        interp.swap_direction(slow)
    assert {row["pairs"] for row in interp.swap_direction(slow, pairs=50).sites} == {50}


def pliable_adder():
    """It adds outside its stream. The stream only lists the ones' digits, and any push on it moves the tens digit."""
    layout, seen = ArithmeticSpec(digits=2).layout, {}
    model = hooked.model_of(ModelSpec(layers=1, d_model=101, mlp=False), layout).requires_grad_(False)
    query = layout.queries[1]

    def write(stream, hook):
        a, b = (seen["tokens"][:, place] for place in layout.operands(0))
        seen["digit"] = (seen["tokens"][:, layout.operands(1)].sum(-1) + (a + b > 9)) % 10
        seen["written"] = torch.zeros_like(stream)
        seen["written"][:, query] = F.one_hot(10 * a + b, 101).float()
        seen["written"][:, query, 100] = 0.02 * (a + b > 9)
        return seen["written"].clone()

    def answer(_, inputs, logits):
        push = 50 * (seen["stream"] - seen["written"])[:, query, 100].tanh()
        steps = (torch.arange(14) - seen["digit"][:, None] + 5) % 10 - 5
        scores = -((steps - 1.2 * push[:, None].tanh()) ** 2) - 100 * (torch.arange(14) > 9)
        return scores[:, None].expand(-1, logits.shape[1], -1)

    model.embed.register_forward_pre_hook(lambda _, inputs: seen.update(tokens=inputs[0]))
    model.blocks[0].hook_resid_post.register_forward_hook(lambda module, inputs, stream: write(stream, module))
    model.ln_final.register_forward_pre_hook(lambda _, inputs: seen.update(stream=inputs[0]))
    model.unembed.register_forward_hook(answer)
    return LiveNetwork("pliable", layout, model)


def test_no_variable_is_claimed_where_the_search_finds_a_scrambled_one_too():
    found = carry_direction(pliable_adder(), 1)
    assert found.best.along_direction.low > 0.9
    assert found.scrambled.value > 0.75
    assert not found.is_shown


def test_a_backup_is_named_rather_than_hidden():
    found = interp.circuit(handmade_adder(carry_heads=3))
    heads = [part["component"] for part in found.parts if part["token"] == "s2" and part["reads"] == ["b0"]]
    (left_out,) = {"L1H0", "L1H1", "L1H2"} - set(heads)
    for head in heads:
        assert {"part": f"{head} at s2 reading b0", "backup": [f"{left_out} at s2 reading b0"]} in found.redundant


def test_a_failing_model_gets_the_circuit_of_its_own_answers_in_every_column(one_layer_highest_first):
    found = interp.circuit(one_layer_highest_first)
    assert found.columns == [0, 1, 2, 3]
    assert found.model_accuracy < 0.9 < 0.95 < found.same_answers
    assert found.same_wrong_answers > 0.8
    tens = next(part for part in found.parts if (part["component"], part["token"]) == ("L0H0", "s2"))
    assert {"a1", "b1", "a0", "b0"} <= set(tens["reads"])
    assert tens["computes"] == []  # A tidy carry would mend its errors, and hide them.
    assert found.summary[0].startswith("There is no program")


def test_an_untrained_model_gets_no_story(baseline):
    assert interp.explain(baseline.untrained(), problems=300).where == []
    assert not interp.neurons(baseline.untrained()).holds
    nothing = interp.circuit(baseline.untrained())
    assert (nothing.parts, nothing.kept, nothing.accuracy) == ([], 0, None)
    assert (nothing.program, nothing.program_accuracy) == ([], None)
    assert nothing.summary[0].startswith("There is no circuit")


def test_a_trained_baseline_has_a_small_circuit_and_shows_progress(trained):
    stages = set()
    found = interp.circuit(trained("g", order="highest-first"), progress=lambda event: stages.add(event.stage))
    assert found.kept <= 0.3 * found.of
    assert found.accuracy >= 0.98 > 0.05 > found.random_accuracy
    assert min(row["interchange"] for row in found.carry) >= 0.95
    assert all(part["computes"] for part in found.parts)
    assert found.program_accuracy >= 0.97
    assert len(stages) == 4
    assert all(found.figure(name).data for name in found.captions)


def test_compare_says_what_an_ablation_took_away(trained, one_layer_highest_first, cli):
    whole = trained("g", order="highest-first")
    found = cli("compare", whole.path, one_layer_highest_first.path, "--json").json
    assert found["same_circuit"] is False
    assert re.fullmatch(
        r"baseline works out the carry into the \w+ as a yes or no, in .*, whereas hidden lets the raw digits of .* "
        r"into L0H0 at s\d, and that causes most of its errors in the \w+\.",
        found["summary"][0],
    )
    assert any("hidden is shown to be worse" in sentence for sentence in found["summary"])
    steps = {row["variable"]: (row["first"], row["second"]) for row in found["steps"]}
    assert steps["s0"] == (True, True)
    assert steps["carry2"] == (True, None)
    same = interp.compare(handmade_adder(), handmade_adder())
    assert same.shared_links == 1
    assert "Their programs are of one kind: each passes the carry along" in " ".join(same.summary)
    assert same.difference.startswith("Neither handmade (first) nor handmade (second)")
    with pytest.raises(InputError, match="3-digit problems and handmade is for 2-digit problems"):
        interp.compare(whole, handmade_adder())


def test_compare_calls_a_step_found_only_if_its_diagram_names_it(one_layer_highest_first):
    compared = interp.compare(one_layer_highest_first, one_layer_highest_first)
    labels = [label for trace in compared.figure("first").data for label in trace.text or ()]
    named = {word for label in labels for word in label.replace("<br>", " ").split()}
    assert "?" in named
    assert {"s0"} <= {row["variable"] for row in compared.steps if row["first"]} <= named


def test_a_report_says_which_of_the_baselines_steps_a_run_lacks():
    baseline = json.loads(json.dumps(outline(find_circuit(handmade_adder(), thorough=False))))
    assert set(baseline["steps"]) == {"sum0", "sum1", "kind1", "carry1", "carry2", "s0", "s1", "s2"}
    variant = baseline | {"steps": {key: label for key, label in baseline["steps"].items() if key != "carry2"}}
    assert beside_baseline(variant, baseline)[2:] == ["Only in the baseline was a part found that works out carry2."]
    assert "are not shown to be all" in beside_baseline(variant | {"is_whole": False}, baseline)[2]


def test_a_model_with_too_many_parts_is_refused_before_any_work(tmp_path):
    with pytest.raises(InputError, match="over the limit of 10,000"):
        interp.circuit(interp.train(digits=40, steps=1, batch_size=2, device="cpu", out=tmp_path))


def test_seeds_share_a_circuit_only_if_each_is_like_each_other():
    assert most_alike([range(8), range(1, 9), range(2, 10), range(20, 28)]) == 2
    assert most_alike([range(8), range(8), range(7)]) == 3


def test_a_cascade_is_carried_by_the_value_of_the_column_where_it_starts():
    table = interp.patch(handmade_adder(), column=2, travel=2, qkv=True, pairs=50).table.query("effect > 0.9")
    found = set(
        table.query("component.str.startswith('L1H')")[["component", "token"]].itertuples(index=False, name=None)
    )
    assert found == {("L1H0 value", "b0"), ("L1H0", "=")}


def test_a_researchers_own_pairs_show_that_a_9_is_passed_over_by_a_key():
    found = interp.patch(handmade_adder(), base=["35+55", "27+66"], donor=["45+55", "37+66"], column=2, qkv=True)
    moved = found.table.query("effect > 0.9 and component.str.startswith('L1H0 ')")
    assert set(moved["component"] + " at " + moved["token"]) == {"L1H0 key at b1"}
    with pytest.raises(InputError, match="same answer digit in the ones"):
        interp.patch(handmade_adder(), base="35+55", donor="45+55", column=0)


def test_probes_read_a_researchers_own_feature_and_the_operand_positions():
    def tens_sum_to_ten_or_more(a, b):
        return a // 10 + b // 10 > 9

    found = interp.probe(handmade_adder(), features=[tens_sum_to_ten_or_more, "carry-in"], columns=[1], problems=900)
    own = found.table.query("feature == 'tens_sum_to_ten_or_more'").set_index("site")
    assert own.loc["L0 post", "accuracy"] == 1 > 0.8 > own.loc["L0 post", "control"]
    formed = found.tables["at_operands"].set_index("site")
    assert set(formed["token"]) == {"b0"}
    assert formed.loc["L0 post", "accuracy"] == 1 > 0.9 > formed.loc["embed", "accuracy"]
    with pytest.raises(InputError, match="needs 2 to 40 classes"):
        interp.probe(handmade_adder(), features={"sum": lambda a, b: str(a + b)})


def test_a_number_is_probed_by_regression_and_not_taken_for_classes():
    features = {
        "wave": lambda a, b: math.cos(2 * math.pi * (a + b) / 10),
        "ones": lambda a, b: np.float32(a % 10 + b % 10),
        "sum": lambda a, b: a + b,
    }
    found = interp.probe(handmade_adder(), features=features, columns=[0], problems=900)
    assert found.probes == []
    scores = found.table.set_index(["feature", "site"])
    assert scores.loc[("wave", "L1 post"), "low"] > 0.99 > 0.1 > scores.loc[("wave", "L0 post"), "r_squared"]
    assert scores.loc[("wave", "L1 post"), ["untrained", "tokens", "control"]].max() < 0.5
    assert scores.loc[("ones", "L0 mid"), "r_squared"] > 0.99 > 0.1 > scores.loc[("ones", "embed"), "r_squared"]
    assert scores.loc[("sum", "embed"), "tokens"] > 0.99
    assert any("wave is read best at L1 post" in text and "beats all three" in text for text in found.summary)
    assert any("sum is read best" in text and "the raw tokens" in text for text in found.summary)
    with pytest.raises(InputError, match="not finite"):
        interp.probe(handmade_adder(), features=lambda a, b: a / b if b else math.inf)
