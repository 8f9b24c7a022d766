"""Bad input and a failing stdout end in one message."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import DATA, INTERP, TINY, short_study

import interp

RUN = DATA / "format-2/sealed"


def nested(depth):
    return "[" * depth + "]" * depth


@pytest.mark.parametrize("line", [f"seeds = {nested(5000)}", f"seeds = {nested(100)}", "a." * 2000 + "a = 1"], ids=len)
def test_a_deeply_nested_study_file_is_refused(cli, tmp_path, line):
    (tmp_path / "study.toml").write_text(line)
    ended = cli("study", "study.toml")
    assert (ended.status, "nested" in ended.err) == (2, True)


def test_a_study_that_holds_itself_or_an_endless_number_is_refused(cli, tmp_path):
    study = short_study()
    study["model"]["layers"] = [study, study]
    with pytest.raises(interp.InputError, match="nested"):
        interp.plan_study(study)
    (tmp_path / "study.toml").write_text(f"seeds = [{'9' * 5000}]")
    assert cli("study", "study.toml").status == 2


@pytest.mark.parametrize("depth", [500, 5000])
@pytest.mark.parametrize("name", ["config.json", "layout.json"])
def test_a_deeply_nested_config_or_layout_is_refused(cli, tmp_path, name, depth):
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / name).write_text(f'{{"digits": {nested(depth)}}}')
    ended = cli("import", DATA / "format-1/imported/weights.safetensors", "--config", "config.json", "--out", "run")
    assert (ended.status, name in ended.err, "nested" in ended.err) == (2, True, True)


@pytest.mark.parametrize("depth", [500, 5000])
@pytest.mark.parametrize(
    ("command", "file"),
    [("explain", "sealed/run.json"), ("explain", "sealed/rescue.json"), ("report", "study/study.json")],
)
def test_a_deeply_nested_record_is_damaged(cli, tmp_path, command, file, depth):
    path = shutil.copytree(DATA / "format-2", tmp_path / "stored") / file
    path.write_text(f'{{"format": 2, "checksum": "0", "name": {nested(depth)}}}')
    ended = cli(command, path.parent)
    assert (ended.status, path.name in ended.err) == (2, True)


@pytest.mark.parametrize("digits", [1, 3])
def test_a_timeline_at_another_length_draws_the_columns_that_were_logged(tmp_path, digits):
    run = interp.train(**TINY, min_digits=1, max_digits=3, out=tmp_path / "run")
    found = interp.timeline(run.at_length(digits))
    assert [line.name for line in found.figure("columns").data] == ["ones", "tens", "hundreds"]
    assert "2-digit" in found.summary[0]


@pytest.mark.parametrize(
    "arguments", [["--version"], ["--help"], ["predict", RUN, "1+1"], ["predict", RUN, "1+1", "--json"]]
)
def test_a_stdout_that_cannot_be_written_gets_one_message(cli, monkeypatch, arguments):
    def fail(_):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    monkeypatch.setattr(sys.stdout, "write", fail)
    ended = cli(*arguments)
    assert (ended.status, ended.err.count("Cannot write the output")) == (2, 1)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("redirection", ["> /dev/full", ">&-"])
def test_a_full_or_closed_stdout_leaves_nothing_for_python_to_complain_of_at_exit(redirection):
    ended = subprocess.run(["sh", "-c", f'"$0" --version {redirection}', INTERP], capture_output=True, text=True)
    assert (ended.returncode, len(ended.stderr.splitlines())) == (2, 1)


def test_a_character_that_stdout_cannot_encode_is_escaped(cli, tmp_path, monkeypatch):
    (tmp_path / "study.toml").write_text(
        'name = "Ünï"\nseeds = [0]\ntraining.steps = 1\n[[variant]]\nname = "b"', "utf-8"
    )
    with (tmp_path / "printed").open("w", encoding="ascii") as file, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", file)
        assert cli("study", "study.toml", "--dry-run", "--device", "cpu").status == 0
    assert (tmp_path / "printed").read_text().startswith(r"\xdcn\xef")
