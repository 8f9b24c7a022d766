import copy

import pytest
import torch

import interp
from interp import InputError
from interp.analysis import attribution, hooks
from interp.analysis.pairs import Direction, minimal_pairs
from interp.model.transformer import LiveTransformer
from interp.task import sampling
from interp.task.hashing import is_held_out
from interp.task.problems import Problems


@pytest.mark.parametrize(("digits", "column"), [(1, 1), (3, 1), (3, 2), (3, 3), (12, 6)])
def test_minimal_pairs_differ_in_one_carry_and_one_answer_digit(digits, column):
    pairs = minimal_pairs(digits, column, 200)
    only = torch.arange(digits + 1) == column
    assert ((pairs.carry.carry_in != pairs.plain.carry_in) == only).all()
    assert ((pairs.carry.answer != pairs.plain.answer) == only).all()
    assert digits == 1 or (len(pairs) == 200 and is_held_out(pairs.carry).all())


def test_patching_everything_restores_the_clean_logits_and_nothing_changes_none(baseline):
    pairs = minimal_pairs(3, 2, 100)
    direction = Direction(baseline, 2, pairs.plain, pairs.carry)
    clean = hooks.run_with(baseline, direction.donor)[:, direction.query]
    for name in hooks.residual_points(baseline.model).values():
        donor, own = (hooks.record(baseline, tokens, [name])[name] for tokens in (direction.donor, direction.base))
        everything, nothing = (direction.logits((name, hooks.paste(source))) for source in (donor, own))
        assert torch.equal(everything, clean)
        assert torch.equal(nothing, direction.before)
        assert [direction.effect(logits)["effect"] for logits in (everything, nothing)] == pytest.approx(
            [1, 0], abs=1e-6
        )


def test_patching_equals_transformer_lens_on_the_same_pairs(baseline):
    from transformer_lens import patching

    pairs, layout, model = minimal_pairs(3, 2, 50), baseline.layout, baseline.model
    clean, corrupted = layout.inputs(pairs.carry), layout.inputs(pairs.plain)

    def difference(logits):
        own = logits[torch.arange(50), layout.queries[2]]
        return (
            own[range(50), pairs.carry.answer[:, 2].long()] - own[range(50), pairs.plain.answer[:, 2].long()]
        ).mean()

    with torch.no_grad():
        high, cache = model.run_with_cache(clean)
        low = difference(model(corrupted))
        theirs = patching.get_act_patch_resid_pre(
            model, corrupted, cache, lambda logits: (difference(logits) - low) / (difference(high) - low)
        )
    table = interp.patch(baseline, column=2, pairs=50).table.query("direction == 'denoising'")
    ours = torch.tensor([table[table["component"] == f"L{layer} resid"]["effect"].tolist() for layer in (0, 1)])
    assert ours.max() > 0.3
    torch.testing.assert_close(ours, theirs[:, : ours.shape[1]], atol=1e-4, rtol=0)


def scripted(run, read_carry):
    """An untrained model with a carry written along one direction, and a last step that adds a column."""
    model, layout, seen = copy.deepcopy(run.untrained().model), run.layout, {}
    planted, query = torch.nn.functional.normalize(torch.arange(32.0) % 3 - 1, dim=0), layout.queries[2]

    def remember(_, inputs):
        seen["tokens"] = inputs[0]
        seen["problems"] = Problems(*(inputs[0][:, [layout.operands(c)[side] for c in range(3)]] for side in (0, 1)))

    def write(stream, hook):
        stream = stream.clone()
        stream[:, query] += planted * (3 * seen["problems"].carry_in[:, 2] - stream[:, query] @ planted)[:, None]
        return stream

    def answer(_, inputs, logits):
        carry = read_carry(seen["problems"], seen["tokens"], seen["stream"][:, query] @ planted > 1.5)
        logits = logits.clone()
        logits[:, query] = 10 * torch.nn.functional.one_hot((seen["problems"].column_sum[:, 2] + carry) % 10, 14)
        return logits

    model.embed.register_forward_pre_hook(remember)
    model.add_perma_hook("blocks.0.hook_resid_post", write)
    model.add_perma_hook("blocks.1.hook_resid_pre", lambda stream, hook: seen.update(stream=stream))
    model.unembed.register_forward_hook(answer)
    return LiveTransformer("scripted", layout, model)


def test_a_carry_counts_as_used_only_if_swapping_it_moves_the_answer(baseline):
    used = interp.swap_direction(scripted(baseline, lambda problems, tokens, planted: planted))
    ignored = interp.swap_direction(scripted(baseline, lambda problems, tokens, planted: problems.carry_in[:, 2]))
    untrained = interp.swap_direction(baseline.untrained())
    assert used.table.query("used")["site"].tolist() == ["L0 post"]
    assert (ignored.used, ignored.table["accuracy"].max()) == (False, 1)
    assert not untrained.used
    assert untrained.table["accuracy"].max() > 0.7


def test_forging_the_previous_digit_shows_where_the_carry_comes_from(baseline):
    computes = scripted(baseline, lambda problems, tokens, planted: problems.carry_in[:, 2])
    reads = scripted(baseline, lambda problems, tokens, planted: tokens[:, 9] < problems.column_sum[:, 1])
    assert [[row["share"] for row in interp.patch(model, pairs=20).routes] for model in (computes, reads)] == [
        [1, 0],
        [0, 1],
    ]


@pytest.mark.parametrize(
    "settings", [{}, {"layernorm": False}, {"mlp": False, "heads": 2, "attention_bias": True, "tied": False}], ids=str
)
def test_direct_logit_attribution_sums_to_the_logits(tmp_path, settings):
    run = interp.train(steps=8, learning_rate=0.1, device="cpu", out=tmp_path, **settings)
    for model in (run, interp.lesion(run, "L1H0", mode="mean")):
        tokens = run.tokens("999+1", "123+456")
        total = sum(attribution.contributions(model, tokens).values())
        torch.testing.assert_close(total, model.logits(tokens)[:, run.layout.queries], atol=1e-4, rtol=0)


def test_the_logit_lens_ends_at_the_models_own_answers(one_layer_highest_first):
    run, problems = one_layer_highest_first, sampling.uniform(3, 500)
    own = (run.teacher_forced(problems).digits == problems.answer).float().mean(0)
    assert interp.logit_lens(run).table.query("site == 'L0 post'")["accuracy"].tolist() == pytest.approx(own.tolist())


def test_a_right_adders_influence_is_the_true_sums():
    table = interp.influence(lambda a, b: a + b).table
    assert table["changed"].equals(table["should"])
    assert table.query("input == 'a1'")["changed"].tolist()[:2] == [0, 1]


def test_the_influence_map_names_a_column_that_no_carry_reaches():
    summary = interp.influence(lambda a, b: a + b - 10 * (a % 10 + b % 10 > 9)).summary
    assert summary[1:] == ["In column 1, lower digits move the answer far less often than their carry should."]


@pytest.mark.parametrize("mode", ["zero", "mean", "resample"])
@pytest.mark.parametrize("part", ["L0H0", "MLP", "L1", "pos", "column1", "L0H0/7to2,6"])
def test_a_lesion_hurts_a_copy_and_is_the_same_in_any_batch(baseline, part, mode):
    problems = sampling.uniform(3, 100)
    tokens, lesioned = baseline.layout.inputs(problems), interp.lesion(baseline, part, mode=mode)
    before = baseline.model(tokens)
    lesioned.model.reset_hooks()
    assert lesioned.solves(problems).float().mean() < 0.9
    assert torch.equal(baseline.model(tokens), before)
    torch.testing.assert_close(lesioned.logits(tokens[5:6, :9]), lesioned.logits(tokens)[5:6, :9], atol=1e-4, rtol=0)


def test_blocking_the_future_changes_only_a_model_that_sees_it(baseline, no_mask):
    tokens = baseline.tokens("999+1")
    assert torch.equal(interp.lesion(baseline, "future").logits(tokens), baseline.model(tokens))
    assert max(row["mass"] for row in interp.attention_map(no_mask).future_mass) > 0.5
    assert {row["mass"] for row in interp.attention_map(interp.lesion(no_mask, "future")).future_mass} == {0}


def test_lesions_stand_beside_retraining(baseline, order_blind):
    scan = interp.lesion_scan(baseline, retrained=[order_blind])
    assert "pos" in scan.used
    assert scan.table["how"].value_counts().to_dict() == {
        "zero": 5,
        "mean": 5,
        "resample": 5,
        "intact": 1,
        "retrained": 1,
    }


@pytest.mark.parametrize("part", ["L2H0", "L0H1", "column3", "8to99", "", "head", "L0MLP/future"])
def test_a_part_that_does_not_exist_is_refused(baseline, part):
    with pytest.raises(InputError):
        interp.lesion(baseline, part)


def test_analyses_keep_a_users_hooks_and_leave_none_of_their_own(baseline):
    calls = []
    baseline.model.add_hook("blocks.0.hook_resid_pre", lambda stream, hook: calls.append(1))

    def count():
        return sum(len(point.fwd_hooks) for point in baseline.model.hook_dict.values())

    for analysis in (interp.attention_map, interp.attribution, interp.logit_lens, interp.swap_direction):
        calls.clear()
        analysis(baseline)
        assert calls
        assert count() == 1
    with pytest.raises(ZeroDivisionError):
        hooks.run_with(baseline, baseline.tokens("1+1"), [("hook_embed", lambda stream, rows: 1 / 0)])
    assert count() == 1
