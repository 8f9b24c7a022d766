import re
import time

import nbformat
import pytest
from helpers import DATA, wait_until
from nbclient import NotebookClient

import interp
from interp import progress

SLOW = "import time\ndef add(a, b):\n    time.sleep(0.01)\n    return a + b\n"


def test_the_attention_map_is_drawn_in_plain_text(cli, baseline):
    out = cli("attention-map", baseline.path, "587+765").out
    assert "\x1b" not in out
    row = next(line for line in out.splitlines() if line.startswith("   = "))[5 : 5 + 36]
    pattern = interp.attention_map(baseline, "587+765").patterns[0][0][7]
    assert list(row[1::3]) == [".123456789#"[round(10 * weight)] for weight in pattern]
    assert [place // 3 for place, mark in enumerate(row) if mark == "["] == [2, 6]


def test_long_labels_stand_upright_and_do_not_run_together(cli, trained):
    out = cli("attention-map", trained("eleven digits", digits=11, steps=2).path, "--problems", 5).out
    assert "a10a9" not in out
    assert re.search(r"^ +a  a  a .*\n +1  9  8 .*\n +0 ", out, re.MULTILINE)


def test_with_colour_the_map_is_shaded(cli, baseline, monkeypatch):
    for name, value in {"FORCE_COLOR": "1", "COLORTERM": "truecolor", "TERM": "xterm"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert len(set(re.findall(r"48;2;[\d;]+m", cli("attention-map", baseline.path).out))) > 5


@pytest.mark.parametrize(("width", "expected"), [(30, "L1H0"), (12, "too")])
def test_a_narrow_terminal_gets_a_smaller_map_or_advice(cli, baseline, monkeypatch, width, expected):
    monkeypatch.setattr("interp_cli.output._PIPED_WIDTH", width)
    assert expected in cli("attention-map", baseline.path, "1+1").out


def test_the_breakdown_has_its_bars(cli):
    bars = re.findall(r"^(\d) (#*)\.+ ", cli("carry-breakdown", DATA / "smollm2-answers.csv").out, re.MULTILINE)
    assert [len(bar) for _, bar in bars[:4]] == [int(40 * share) for share in (38 / 89, 112 / 449, 4 / 55, 1 / 7)]


def test_slow_work_shows_progress_on_stderr_alone(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("interp.progress._SLOW_SECONDS", 0.05)
    (tmp_path / "slow.py").write_text(SLOW)
    ended = cli("carry-breakdown", "--adder", "slow.py:add", "--calls", 40, "--json")
    assert ended.json["accuracy"] == 1
    assert re.search(r"\r(scoring|asking the function): ", ended.err)


def test_a_script_is_shown_nothing(capfd, monkeypatch):
    monkeypatch.setattr("interp.progress._SLOW_SECONDS", 0)
    interp.carry_breakdown(lambda a, b: time.sleep(0.01) or a + b, calls=30)
    assert capfd.readouterr() == ("", "")


def test_a_notebook_is_shown_a_bar_until_the_work_is_done(tmp_path):
    source = f"{SLOW}import interp.progress\ninterp.progress._SLOW_SECONDS = 0.05\n_ = interp.explain(add, calls=200)"
    notebook, shown = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)]), []

    class Watching(NotebookClient):
        def process_message(self, message, *rest):
            shown.append((message["msg_type"], message["content"]))
            return super().process_message(message, *rest)

    Watching(notebook, timeout=300).execute()
    assert any("asking" in str(content.get("data")) for kind, content in shown if kind == "comm_msg")
    (bar,) = notebook.cells[0].outputs
    closed = [content["comm_id"] for kind, content in shown if kind == "comm_close"]
    assert bar["data"]["application/vnd.jupyter.widget-view+json"]["model_id"] in closed


def test_the_bar_follows_a_stage_whose_total_changes(capsys, monkeypatch):
    monkeypatch.setattr("interp.progress._SLOW_SECONDS", 0)
    drawn = []
    with progress.showing_bars(0.01), progress.working("asking", has_callback=False):
        for done, total in ((1, 2), (5, 9)):
            progress.announce("asking", done, total)
            wait_until(lambda: drawn.append(capsys.readouterr().err) or f"{done}/{total}" in "".join(drawn), 10)  # noqa: B023


def test_a_new_stage_is_never_drawn_with_a_negative_time_left(capsys, monkeypatch):
    monkeypatch.setattr("interp.progress._SLOW_SECONDS", 0)
    drawn = []
    with progress.showing_bars(0.01), progress.working(None, has_callback=False):
        for stage, done, total in (("training", 100, 500), ("analysing", 1, 60)):
            progress.announce(stage, done, total)
            wait_until(lambda: drawn.append(capsys.readouterr().err) or f"{done}/{total}" in "".join(drawn), 10)  # noqa: B023
    assert "[-" not in "".join(drawn)
