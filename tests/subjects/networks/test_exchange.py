import json
import os
import re
import subprocess
import sys

import pytest
import safetensors.torch
import torch
from helpers import DATA, TINY
from stock_adder import CONFIG, LAYOUT, foreign_tokens, untrained

import interp
from interp import InputError
from interp.model.ablations import ABLATIONS
from interp.report import panels
from interp.study.measuring import measure
from interp.subjects.networks import exchange
from interp.subjects.networks.models import LiveNetwork

pytestmark = pytest.mark.xdist_group("exchange")


@pytest.fixture(scope="module")
def foreign():
    """As `stock_adder.train` left it."""
    model = untrained()
    safetensors.torch.load_model(model, DATA / "models/stock-adder.safetensors")
    return model


@pytest.fixture
def saved(foreign, tmp_path):
    torch.save(foreign.state_dict(), tmp_path / "model.pt")
    (tmp_path / "config.json").write_text(json.dumps(CONFIG | {"layout": LAYOUT}))
    return tmp_path


def test_a_stock_adder_is_imported_and_analysed(foreign, saved, cli):
    accuracy = cli("import", "model.pt", "--config", "config.json", "--out", "run", "--json").json["free_running"]
    run, tokens = (interp.load_run(saved / "run"), foreign_tokens(torch.tensor([95]), torch.tensor([7]))[:, :-1])
    assert accuracy > 0.95
    assert torch.equal(run.tokens("95+7"), tokens)
    assert torch.equal(run.logits(tokens), foreign(tokens))

    attention = interp.attention_map(run, "95+7")
    pattern = foreign.run_with_cache(tokens)[1]["pattern", 0][0]
    assert attention.alignment[0]["mass"] == pytest.approx((pattern[0, 6, 2] + pattern[0, 6, 5]).item())
    probes = interp.probe(run, features="sum-is-9", columns=[0]).table
    assert probes["accuracy"].max() > 0.9 > probes["untrained"].max()
    assert interp.explain(run).still_improving is None
    assert interp.explain(interp.lesion(run, "column1")).cause == "unlearned-column"
    assert interp.attribution(run).largest_error < 1e-3
    assert interp.patch(run, pairs=50).table["effect"].max() > 0.2
    assert "Inside run" in (saved / interp.write_report(saved / "run").report).read_text()


def test_a_live_model_is_imported_as_it_is_and_a_wrong_layout_gets_a_hint(foreign):
    assert interp.import_model(foreign, layout=LAYOUT).model is foreign
    with pytest.warns(UserWarning, match="layout may be wrong"):
        interp.import_model(foreign, layout=LAYOUT | {"digit_tokens": list(range(5, 15))})


WRONG_WAY_ROUND = LAYOUT | {"operand_order": "ones-first"}


def test_a_layout_is_refused_by_every_entry_when_a_nearby_one_is_far_better(foreign, saved, cli):
    with pytest.raises(InputError, match=r'"operand_order": "highest-first".*"insist": true'):
        interp.import_model(foreign, layout=WRONG_WAY_ROUND)
    (saved / "wrong.json").write_text(json.dumps(WRONG_WAY_ROUND))
    (saved / "right.json").write_text(json.dumps(LAYOUT))
    (saved / "mine.py").write_text("import interp\ndef model():\n    return interp.load_run('good').model\n")
    imports = "import", "model.pt", "--config", "config.json", "--out"
    assert cli(*imports, "good").status == 0
    exchange.store(LiveNetwork("old", exchange.read_layout(WRONG_WAY_ROUND), foreign), saved / "old")
    for command in (
        (*imports, "run", "--layout", "wrong.json"),
        ("explain", "mine.py:model", "--layout", "wrong.json"),
    ):
        assert "operand_order" in cli(*command).err
    assert not (saved / "run").exists()
    assert cli("explain", "old").status == 2
    assert cli("evaluate", "old", "--layout", "right.json", "--json").json["free_running"] > 0.95


def test_a_layout_that_is_insisted_on_leaves_a_note_on_every_result(foreign, tmp_path):
    interp.import_model(foreign, layout=WRONG_WAY_ROUND | {"insist": True}, out=tmp_path / "run")
    result = interp.carry_breakdown(tmp_path / "run", problems=100)
    assert "operand_order" in result.to_dict()["layout_note"]
    assert result.layout_note in result.summary
    story = panels.panel(measure(interp.load_run(tmp_path / "run"), detailed=False))["story"]
    assert result.layout_note in [sentence["text"] for sentence in story]


def test_a_model_trained_without_the_mask_needs_its_eos_and_then_is_not_doubted(no_mask):
    layout = {"digits": 3, "order": "ones-first"}
    with pytest.raises(InputError, match='With {"eos": 12}') as refusal:
        interp.import_model(no_mask.model, layout=layout)
    expected, came_back = re.findall(r"(\[[^]]*]) (?:was expected|came back)", str(refusal.value))
    assert expected != came_back
    scores = interp.evaluate(interp.import_model(no_mask.model, layout=layout | {"eos": 12}), problems=200)
    assert scores.teacher_forced > 0.95
    assert scores.layout_note is None


def test_a_model_that_only_fails_on_harder_sums_is_not_refused(foreign):
    class NeverGrows(torch.nn.Module):
        def forward(self, tokens):
            logits = foreign(tokens)
            logits[:, 8:, 14] += 100  # Its hundreds digit is always 0.
            return logits

    assert 0.3 < interp.evaluate(interp.import_model(NeverGrows(), layout=LAYOUT), problems=100).free_running < 0.7


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"d_head": 6}, r"W_Q has shape \(4, 48, 12\), and the config needs \(4, 48, 6\)"),
        ({"n_layers": 2}, "blocks.1.* is missing"),
        ({"attn_only": True}, "has no place in the config"),
        ({"n_head": 4}, "Did you mean 'n_heads'"),
        ({"d_model": 10**7}, "far larger"),
        ({"n_ctx": "10"}, "n_ctx is '10'"),
        ({"act_fn": "none"}, "TransformerLens refuses"),
        ({"layout": None}, "layout is missing"),
        ({"layout": LAYOUT | {"digits": 3}}, "needs 12 positions"),
        ({"layout": LAYOUT | {"eos": 20}}, "token id 20"),
        ({"layout": LAYOUT | {"eos": 14}}, "token id of its own"),
    ],
)
def test_what_does_not_fit_is_named_and_nothing_is_stored(saved, changes, message):
    with pytest.raises(InputError, match=message):
        interp.import_model(saved / "model.pt", config=CONFIG | {"layout": LAYOUT} | changes, out=saved / "run")
    assert not (saved / "run").exists()


def test_a_pickle_that_would_run_code_is_not_loaded(saved):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(saved / "ran"),)

    torch.save({"embed.W_E": MakesAFolder()}, saved / "model.pt")
    with pytest.raises(InputError, match="plain state dict"):
        interp.import_model(saved / "model.pt", config=saved / "config.json")
    assert not (saved / "ran").exists()


CHECK_EXPORTS = """
import json, pathlib, sys
from safetensors.torch import load_file

for folder in pathlib.Path(sys.argv[1]).iterdir():
    config, weights = json.loads((folder / "config.json").read_text()), load_file(folder / "weights.safetensors")
    if sys.argv[2] == "3":
        from transformer_lens import HookedTransformer, HookedTransformerConfig
        model = HookedTransformer(HookedTransformerConfig(**config, device="cpu"))
        model.load_state_dict(weights, strict=False)
    else:
        from transformer_lens.model_bridge import TransformerBridge
        from transformer_lens.utilities.tl_checkpoint_conversion import convert_tl_checkpoint
        model = TransformerBridge.boot_native(config, device="cpu")
        model.load_state_dict(convert_tl_checkpoint(weights, model.cfg))
    expected = load_file(folder / "expected.safetensors")
    print((model(expected["tokens"]) - expected["logits"]).abs().max().item())
assert "interp" not in sys.modules
"""


@pytest.mark.parametrize("version", ["3", pytest.param("4", marks=pytest.mark.lens4)])
def test_exports_give_the_same_logits_in_stock_transformer_lens(tmp_path, foreign, version):
    variants = [{}, *({"ablations": name} for name in ABLATIONS), {"positions": "rotary", "heads": 2}]
    models = [
        interp.train(**TINY | {"learning_rate": 0.2} | own, out=tmp_path / str(i)) for i, own in enumerate(variants)
    ]
    for index, model in enumerate([*models, interp.import_model(foreign, layout=LAYOUT)]):
        folder, tokens = tmp_path / "exports" / str(index), model.tokens("95+7", "12+34")
        interp.export_model(model, folder)
        expected = {"tokens": tokens.contiguous(), "logits": model.logits(tokens).contiguous()}
        safetensors.torch.save_file(expected, folder / "expected.safetensors")
    python = sys.executable if version == "3" else os.environ["LENS4_PYTHON"]
    output = subprocess.check_output([python, "-c", CHECK_EXPORTS, tmp_path / "exports", version], text=True)
    assert [float(error) < 1e-4 for error in output.split()] == [True] * 8


def test_an_export_imports_again(baseline, cli):
    assert len(cli("export", baseline.path, "--out", "out", "--json").json["files"]) == 3
    again = cli("import", "out/weights.safetensors", "--config", "out/config.json", "--out", "run", "--json")
    assert again.json["free_running"] >= 0.999
    assert cli("export", baseline.path, "--out", "out").status == 2


@pytest.mark.filterwarnings("ignore:Accuracy is near zero")
@pytest.mark.parametrize("positions", ["rotary", "alibi"])
def test_what_version_4_would_get_wrong_is_refused(tmp_path, positions):
    from transformer_lens import HookedTransformer, HookedTransformerConfig

    config = HookedTransformerConfig(**CONFIG, positional_embedding_type=positions, device="cpu")
    model = interp.import_model(HookedTransformer(config), layout=LAYOUT)
    with pytest.raises(InputError, match=f"{positions}.*--lens3-only"):
        interp.export_model(model, tmp_path)
    assert all(path.exists() for path in interp.export_model(model, tmp_path, lens3_only=True))


def test_a_lesion_is_not_silently_dropped_by_exporting(baseline, tmp_path):
    with pytest.raises(InputError, match="hooks or lesions"):
        interp.export_model(interp.lesion(baseline, "L0H0"), tmp_path)


def test_a_transformer_bridge_is_refused_by_name(tmp_path):
    from transformer_lens.model_bridge import TransformerBridge

    with pytest.raises(InputError, match="A TransformerBridge cannot be imported"):
        interp.import_model(TransformerBridge.boot_native(CONFIG, device="cpu"), layout=LAYOUT, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
