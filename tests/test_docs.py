"""The docs are the promise: their examples run, and the flags, arguments and keys that they list exist."""

import inspect
import re
import shlex
import shutil
import sys
from collections import defaultdict
from dataclasses import fields
from functools import wraps
from pathlib import Path

import pytest
import typer
from handmade import a_sum_of_ten_makes_no_carry, handmade_adder
from helpers import DATA, ROOT
from reading import ANALYSES, parts_not_listed

import interp
from interp.analyses.circuit.measure import steps
from interp.analyses.tools import lookup
from interp.api.models import _OPTION_IS_FOR
from interp.errors import normal_name
from interp.study.definition import read_study
from interp.training.settings import LEADING
from interp_cli.main import app
from interp_cli.options import Loading, Reading

PAGES = ["docs/commands.md", "README.md", "docs/python-api.md", "docs/study-files.md", "docs/your-own-adder.md"]
PAGES.append("docs/your-own-task.md")
BLOCK = re.compile(r"(?:Save this as `(?P<file>\S+)`[^\n]*\n\n)?```(?P<language>\w+)\n(?P<code>.*?)```", re.DOTALL)
# These need a download, a browser or TransformerLens 4. Tests of their own cover each.
LEFT_OUT = re.compile(r"hf:|\.svg|model_bridge")
FEW_STEPS = 10
# The command that trains one of these finds it finished, and would refuse it if its settings were not the page's.
TRAINED_ALREADY = {"runs/baseline": "a", "runs/two-layers": "g", "runs/ten": "ten"}


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def quoted(text):
    return re.findall(r"`([^`]+)`", text)


@pytest.fixture
def tiny(monkeypatch, stored_run, verdicts_only, small_samples, brief_repairs, brief_directions, cli):
    """In the folder of `cli`, a few runs are trained already, and whatever else is trained takes a few steps."""
    for folder, key in TRAINED_ALREADY.items():
        shutil.copytree(stored_run(key).path, folder)
    shutil.copytree(DATA, "tests/data")
    shutil.copytree(DATA / "runs/ten-proved", "runs/ten-proved")
    Path("my_model.py").write_text("import interp\nmodel = interp.load_run('runs/baseline').model\n")
    train = interp.train

    def train_briefly(*ablations, out=None, **settings):
        """Without `out`, the folder is named for the steps, so they must stay as the docs give them."""
        is_brief = out and Path(out).as_posix() not in TRAINED_ALREADY
        return train(*ablations, out=out, **settings | ({"steps": FEW_STEPS} if is_brief else {}))

    def read_a_small_study(source):
        plan, slurm = read_study(source)
        specs = [cell.spec.replace(training=cell.spec.training.replace(steps=FEW_STEPS)) for cell in plan.cells]
        cells = [cell.replace(spec=spec) for cell, spec in zip(plan.cells, specs, strict=True)]
        return plan.replace(seeds=plan.seeds[:1], cells=[c for c in cells if c.setting == cells[0].setting]), slurm

    monkeypatch.setattr(interp, "train", train_briefly)
    monkeypatch.setattr("interp.study.execution.read_study", read_a_small_study)
    monkeypatch.setattr(steps, "values_to_fit_on", lambda network, _: lookup._values_to_fit_on(network.layout, 12_000))
    monkeypatch.setattr("interp.machine.usable_cores", lambda: 1)
    monkeypatch.syspath_prepend(Path.cwd())
    yield
    for name in ("mine", "my_model"):
        sys.modules.pop(name, None)


def run_examples(cli):
    """Runs each example once, as a reader would from the top of each page. Returns each command's JSON objects."""
    printed, done = defaultdict(list), set()
    for page in PAGES:
        variables = {}
        for block in BLOCK.finditer(read(page)):
            if block["file"]:
                Path(block["file"]).write_text(block["code"])
                sys.modules.pop(Path(block["file"]).stem, None)
            elif block["language"] == "python" and not LEFT_OUT.search(block["code"]):
                exec(compile(block["code"], page, "exec"), variables)
            elif block["language"] == "sh":
                for line in block["code"].splitlines():
                    program, *arguments = shlex.split(line, comments=True)
                    if program == "interp" and not LEFT_OUT.search(line) and tuple(arguments) not in done:
                        done.add(tuple(arguments))
                        printed[arguments[0]].append(cli(*arguments, "--json").json)
    return printed


def listed_keys():
    """Each command with the dotted path of each key that the docs list for it."""
    for section in read("docs/json-keys.md").split("\n## ")[1:]:
        heading, _, text = section.partition("\n")
        for keys, inside in re.findall(r"^\| (`.*?)\|(.*?)\|", text, re.MULTILINE):
            paths = quoted(keys) + [f"{key}.{inner}" for key in quoted(keys) for inner in quoted(inside)]
            yield from ((command, path) for command in quoted(heading) for path in paths)


def has(value, path):
    if isinstance(value, list):
        return any(has(entry, path) for entry in value)
    key, _, rest = path.partition(".")
    return isinstance(value, dict) and key in value and (not rest or has(value[key], rest))


def holding_it_to_its_parts(function):
    @wraps(function)
    def call(*arguments, **options):
        result = function(*arguments, **options)
        is_only_a_page = function.__name__ == "write_report" and "runs" not in result.tables  # the report on one run
        has_own_features = isinstance(options.get("features"), dict)  # A command has none, and only it has --part.
        if not is_only_a_page and not has_own_features:
            assert parts_not_listed(function, result) == []
        return result

    return call


@pytest.mark.filterwarnings("ignore:Accuracy is near zero")
def test_the_examples_run_and_give_the_listed_keys(cli, tiny, monkeypatch):
    for name in ANALYSES:
        monkeypatch.setattr(interp, name, holding_it_to_its_parts(getattr(interp, name)))
    printed, listed = run_examples(cli), list(listed_keys())
    # A few steps of training leave no fault that one part can mend.
    located = interp.explain(handmade_adder(plant=a_sum_of_ten_makes_no_carry), problems=300)
    printed["explain"].append(located.to_dict())
    assert printed["verify"][-1]["status"] == "proved"  # as the README says
    assert {command for command, _ in listed} == set(typer.main.get_command(app).commands)
    assert [(command, path) for command, path in listed if not has(printed[command], path)] == []


def unknown_flags(texts):
    group = typer.main.get_command(app)
    options = [option for command in (group, *group.commands.values()) for option in command.params]
    flags = {flag for option in options for flag in option.opts + option.secondary_opts}
    return {flag for text in texts for flag in re.findall(r"(?<![\w-])--[a-z][\w-]*", text)} - flags


def test_every_flag_in_the_docs_exists():
    assert unknown_flags(map(read, PAGES)) == {"--help"}


def test_every_flag_that_a_message_names_exists():
    """Those in slurm.py are Slurm's own, and --install is of xcode-select."""
    sources = [path for folder in ("interp", "cli") for path in (ROOT / folder).rglob("*.py") if path.stem != "slurm"]
    spelt_out = [path.read_text(encoding="utf-8") for path in sources]
    names = [*LEADING, *_OPTION_IS_FOR, *(field.name for group in (Loading, Reading) for field in fields(group))]
    assert unknown_flags([*spelt_out, *(f"--{normal_name(name)}" for name in names)]) == {"--install"}


@pytest.mark.parametrize("change", [{"tied": False}, {"hint": "carry"}, {"activation": "gelu"}], ids=str)
def test_refusing_to_change_a_setting_names_no_flag_that_does_not_exist(baseline, tmp_path, change):
    with pytest.raises(interp.InputError, match="keeps its architecture") as refusal:
        interp.train(init=baseline, out=tmp_path, **change)
    assert not unknown_flags([str(refusal.value)])


def test_every_signature_in_the_docs_is_the_real_one():
    listed = dict(re.findall(r"^\| `(\w+)\(([^`]*)\)` \|", read("docs/python-api.md"), re.MULTILINE))
    listed |= dict(re.findall(r"^`interp\.(\w+)\(([^`]*)\)`", read("docs/python-api.md"), re.MULTILINE))
    listed["plan_study"] = listed["run_study"].replace(", progress=None", "")
    for name in [name for name in interp.__all__ if inspect.isfunction(getattr(interp, name))]:
        stub = {}
        exec(f"def shown({listed[name]}): ...", stub)
        real = inspect.signature(getattr(interp, name)).parameters
        for place, shown in enumerate(inspect.signature(stub["shown"]).parameters.values()):
            assert shown.kind == real[shown.name].kind, (name, shown)
            assert shown.default in (..., real[shown.name].default), (name, shown)
            assert shown.kind != shown.POSITIONAL_OR_KEYWORD or list(real)[place] == shown.name, (name, shown)


def test_the_tour_prints_what_it_says(cli, stored_run, capsys):
    shutil.copytree(stored_run("a").path, "runs/baseline")
    variables, tour = {}, read("docs/architecture.md")
    for block in BLOCK.finditer(tour):
        if block["language"] == "python":
            exec(compile(block["code"], "the tour", "exec"), variables)
            printed = capsys.readouterr().out.splitlines()
            assert [line for line in re.findall(r"# prints (.*)", block["code"]) if line not in printed] == []
    assert tour.count("# prints") >= 6
    added = variables["confidence"]("runs/baseline")
    assert parts_not_listed(variables["confidence"], added) == []
    assert added.table["probability"].between(0.9, 1).all()


def test_every_file_that_the_tour_names_exists():
    files = [path.as_posix() for folder in ("interp", "cli", "tests") for path in (ROOT / folder).rglob("*")]
    named = [name.rstrip("/") for name in quoted(read("docs/architecture.md")) if name.endswith((".py", ".js", "/"))]
    assert [name for name in named if "NAME" not in name and not any(f.endswith(f"/{name}") for f in files)] == []


def test_every_model_has_the_listed_attributes(baseline):
    table = read("docs/python-api.md").split("Every model, whether")[1].split("\n\n")[1]
    names = {re.match(r"\w+", name)[0] for row in table.splitlines() for name in quoted(row.split("|")[1])}
    for model in (baseline, interp.lesion(baseline, "L0H0"), interp.load_run(DATA / "format-1/imported")):
        assert [name for name in names if not hasattr(model, name)] == []
