import pytest
import torch
import torch.nn.functional as F
from handmade import handmade_adder

import interp
from interp import InputError
from interp.analysis.circuits.comparison import most_alike
from interp.analysis.circuits.variable import carry_variable
from interp.model import hooked
from interp.model.spec import ModelSpec
from interp.subjects.networks.models import LiveNetwork
from interp.task.layout import TaskSpec


@pytest.fixture(scope="module")
def handmade():
    return interp.circuit(handmade_adder())


def test_the_circuit_and_roles_of_a_handmade_adder_come_out_exactly(handmade):
    found = [tuple(part[key] for key in ("component", "token", "reads", "role", "column")) for part in handmade.parts]
    assert found == [
        ("L0H0", "b1", ["a1", "b1"], "fetches-digits", 1),
        ("L0H0", "b0", ["a0", "b0"], "fetches-digits", 0),
        ("L0H0", "s2", ["a1", "b1"], "fetches-digits", 1),
        ("L0H0", "s1", ["a0", "b0"], "fetches-digits", 0),
        ("L0MLP", "b1", [], "makes-carry", 1),
        ("L0MLP", "b0", [], "makes-carry", 0),
        ("L0MLP", "s2", [], "adds", 1),
        ("L0MLP", "s1", [], "adds", 0),
        ("L1H0", "=", ["b1", "b0"], "passes-carry", 2),
        ("L1H0", "s2", ["b0"], "passes-carry", 1),
        ("L1MLP", "=", [], "uses-carry", 2),
        ("L1MLP", "s2", [], "uses-carry", 1),
        ("L1MLP", "s1", [], "adds", 0),
    ]
    assert [part["token"] for part in handmade.parts if part["over_nines"]] == ["="]
    assert (handmade.kept, handmade.of, handmade.accuracy, handmade.redundant) == (18, 2 * (4 * 36 + 8), 1, [])
    assert handmade.random_accuracy < 0.05
    assert [row["accuracy"] for row in handmade.by_depth] == [1, 1, 1]


def test_the_carry_is_found_as_a_direction_and_a_scrambled_variable_is_not(handmade):
    tens = handmade.carry[0]
    assert tens["column"] == 1
    assert tens["interchange"] > 0.95 > 0.6 > tens["scrambled"] > 0.4
    assert any("column 1 is a variable" in sentence for sentence in handmade.summary)
    at_the_end = next(row for row in handmade.carry_sites if (row["column"], row["site"]) == (1, "L1 post"))
    assert at_the_end["whole_stream"] < 0.2  # That hands over the donor's digit, which twins would take for its carry.


def pliable_adder():
    """It adds outside its stream. The stream only lists the ones' digits, and any push on it moves the tens digit."""
    layout, seen = TaskSpec(digits=2).layout, {}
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
    found = carry_variable(pliable_adder(), 1)
    print(found)
    assert found.best.along_direction.low > 0.9
    assert found.scrambled.value > 0.75
    assert not found.is_shown


def test_a_backup_is_named_rather_than_hidden():
    found = interp.circuit(handmade_adder(carry_heads=3))
    heads = [part["component"] for part in found.parts if part["token"] == "s2" and part["reads"] == ["b0"]]
    (left_out,) = {"L1H0", "L1H1", "L1H2"} - set(heads)
    for head in heads:
        assert {"part": f"{head} at s2 reading b0", "backup": [f"{left_out} at s2 reading b0"]} in found.redundant


def test_a_failing_model_gets_the_circuit_of_its_right_columns_or_none(baseline, no_mask):
    broken = interp.circuit(interp.lesion(handmade_adder(), "7to1,4"))
    assert broken.columns == [1, 2]
    assert "s1" not in [part["token"] for part in broken.parts]
    nothing = interp.circuit(baseline.untrained())
    assert (nothing.parts, nothing.kept, nothing.accuracy) == ([], 0, None)
    assert nothing.summary[0].startswith("There is no circuit")


def test_a_trained_baseline_has_a_small_circuit_and_shows_progress(trained):
    stages = set()
    found = interp.circuit(trained("g", order="highest-first"), progress=lambda event: stages.add(event.stage))
    assert found.kept <= 0.3 * found.of
    assert found.accuracy >= 0.98 > 0.05 > found.random_accuracy
    assert min(row["interchange"] for row in found.carry) >= 0.95
    assert len(stages) == 3
    assert all(found.figure(name).data for name in found.captions)


def test_compare_says_what_an_ablation_took_away(trained, one_layer_highest_first, cli):
    whole = trained("g", order="highest-first")
    found = cli("compare", whole.path, one_layer_highest_first.path, "--json").json
    assert found["same_circuit"] is False
    assert any(row["role"] == "passes-carry" and row["first"] and not row["second"] for row in found["roles"])
    assert any("The second is shown to be worse" in sentence for sentence in found["summary"])
    assert interp.compare(whole, whole).shared_links == 1
    with pytest.raises(InputError, match="adds 3 digits and handmade adds 2"):
        interp.compare(whole, handmade_adder())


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
    with pytest.raises(InputError, match="same answer digit in column 0"):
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
        interp.probe(handmade_adder(), features={"sum": lambda a, b: a + b})
