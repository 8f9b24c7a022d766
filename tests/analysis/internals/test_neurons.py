import math

import pytest
import torch
from handmade import handmade_adder
from hypothesis import given
from hypothesis import strategies as st

import interp
from interp import InputError
from interp.analysis.internals.frequencies import filtered, on_their_circle, power


@given(st.integers(2, 17), st.integers(0, 100))
def test_the_waves_of_any_base_add_up_to_the_variance(base, seed):
    values = torch.randn(base, 3, generator=torch.Generator().manual_seed(seed))
    torch.testing.assert_close(power(values).sum(0), values.var(0, correction=0))
    waves = [filtered(values.T, [frequency]) for frequency in range(base // 2 + 1)]
    torch.testing.assert_close(sum(waves), values.T)


def test_a_pure_wave_is_found_at_its_frequency_and_on_a_circle():
    angles = 2 * math.pi * 3 * torch.arange(10) / 10
    embeddings = torch.stack([angles.cos(), torch.ones(10), angles.sin()], dim=1)
    torch.testing.assert_close(power(embeddings).sum(-1), torch.tensor([0.0, 0, 1, 0, 0]))
    torch.testing.assert_close(on_their_circle(embeddings, 3).norm(dim=-1), torch.ones(10))


def test_a_baseline_needs_a_few_waves_and_they_are_enough(baseline, cli):
    found = cli("neurons", baseline.path, "--out", "neurons.html", "--json").json
    assert found["holds"]
    assert 1 < len(found["periods"]) <= 4
    assert found["only_these"] >= 0.97 > 0.5 > found["without_these"]
    assert max(found["without_others"]) > 0.5
    power_of = {row["period"]: row["power"] for row in found["spectrum"] if row["site"] == "embeddings"}
    assert found["periods"] == sorted(power_of, key=power_of.get, reverse=True)[: len(found["periods"])]
    assert len(found["neurons"]) == 2 * 64


def test_a_model_that_only_copies_is_not_said_to_use_waves(no_mask):
    found = interp.neurons(no_mask)
    assert not found.holds
    assert "not shown to add with waves" in found.summary[0]


def test_each_neuron_is_drawn_on_the_two_digits_of_a_column():
    found = interp.neurons(handmade_adder(), column=1)
    assert not found.holds  # Its digits lie on a line.
    neurons = found.tables["neurons"].set_index("neuron")
    assert neurons.loc["L0N0", "by_digits"] == pytest.approx(1)
    assert neurons.loc["L0N20", "spread"] == 0
    first_square = torch.tensor([row[:10] for row in found.figure("layer-0").data[0].z[3:13]])
    torch.testing.assert_close(first_square, (torch.arange(10)[:, None] + torch.arange(10)) / 18, atol=0.01, rtol=0)
    with pytest.raises(InputError, match="column must be from 0 to 1"):
        interp.neurons(handmade_adder(), column=2)


def test_a_neuron_is_cut_patched_and_probed_by_itself():
    """In the handmade adder, neurons 1 and 2 of layer 0 are ramps that start at 9 and at 10."""
    adder = handmade_adder()
    assert interp.evaluate(interp.lesion(adder, "L0N20")).free_running == 1
    assert interp.evaluate(interp.lesion(adder, "l0n1")).free_running < 0.5
    moved = interp.patch(adder, column=1, neurons="L0N", pairs=40).table.query("effect.abs() > 0.01")
    assert set(moved["component"] + " at " + moved["token"]) == {"L0N1 at b0", "L0N2 at b0"}
    probed = interp.probe(adder, features="carry-in", columns=[1], neurons=["L0N1", "L0N20"], problems=400)
    assert probed.tables["at_operands"].set_index("site")["accuracy"].to_dict() == {"L0N1": 1, "L0N20": 0.5}


def test_a_cut_neuron_is_the_same_in_the_hooked_transformer(baseline):
    cut, tokens = interp.lesion(baseline, ["L1N5", "L0N63"]), baseline.tokens("587+765")
    torch.testing.assert_close(cut.logits(tokens), cut.model(tokens), atol=1e-4, rtol=0)
    assert not torch.allclose(cut.logits(tokens), baseline.logits(tokens), atol=1e-3)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda adder: interp.lesion(adder, "L0N32"), "neuron must be from 0 to 31"),
        (lambda adder: interp.lesion(adder, "L0N1/future"), "Cannot read the part"),
        (lambda adder: interp.patch(adder, neurons="L0H0"), "is no neuron"),
        (lambda adder: interp.scale(adder, "L0H0", factors=[-1]), "from 0 to 100"),
        (lambda adder: interp.scale(adder, "L0H0", factors=math.nan), "from 0 to 100"),
    ],
)
def test_a_part_or_a_factor_that_cannot_be_is_refused(ask, message):
    with pytest.raises(InputError, match=message):
        ask(handmade_adder())


@pytest.mark.parametrize("part", ["L1H0", "L0MLP", "L0N1", "L0H0/6to0"])
def test_scaling_runs_from_a_lesion_at_zero_to_the_whole_model_at_one(part):
    adder = handmade_adder()
    by_factor = interp.scale(adder, part, factors=[0, 3], problems=500).table.set_index("factor")["accuracy"]
    assert by_factor[0] == interp.evaluate(interp.lesion(adder, part), problems=500).free_running < 0.7
    assert by_factor[1] == 1 > 0.7 > by_factor[3]
