"""What is made from an edited model says so, and never takes the place of what was made from the stored run."""

import json
import re

import pytest
from helpers import contents, short_study
from pages import verdict_alone

import interp
from interp import InputError

STUDY = short_study(seeds=[0], task={"digits": 1}, variant=[{"name": "baseline"}])


@pytest.fixture
def edited(tmp_path, verdicts_only, monkeypatch):
    """A study's run, which has a report and a cached analysis, and whose model was then edited."""
    study = interp.run_study(STUDY, out=tmp_path / "study", jobs=1, device="cpu")
    run = interp.load_run(tmp_path / "study" / study.runs[0]["run"])
    with monkeypatch.context() as patch:
        verdict_alone(patch)
        interp.write_report(run)
    assert (run.path / "analysis.jsonl").exists()
    run.model.unembed.W_U.data.neg_()
    return run


def test_the_report_of_an_edited_model_says_so_and_writes_nothing_else(edited, tmp_path):
    before = contents(tmp_path / "study")
    result = interp.write_report(edited, tmp_path / "report.html")
    assert result.edited
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "edited" in re.search("<h1>(.*?)</h1>", page)[1]
    (panel,) = json.loads(re.search('<script id="data".*?>(.*?)</script>', page)[1])["panels"].values()
    assert "was edited" in " ".join(sentence["text"] for sentence in panel["story"])
    assert "learning" not in panel["sections"]
    assert contents(tmp_path / "study") == before


def test_an_edit_never_reaches_a_stored_report_analysis_or_rescue(edited, tmp_path):
    study = tmp_path / "study"
    before, table = contents(study), (study / "results.csv").read_text()
    for model in (edited, interp.lesion(edited, "L0MLP")):
        for target in (edited.path / "report.html", edited.path / "report-step-5.html", study / "report.html"):
            with pytest.raises(InputError, match="was edited"):
                interp.write_report(model, target, overwrite=True)
    for attempt in (interp.write_report, interp.rescue):
        with pytest.raises(InputError, match="was edited"):
            attempt(edited)
    assert contents(study) == before

    # A study opens its runs afresh, so it is about the stored weights even while the edit lives.
    cached = edited.path / "analysis.jsonl"
    cached.unlink()
    interp.run_study(STUDY, out=study, jobs=1, device="cpu")
    assert (cached.read_bytes(), (study / "results.csv").read_text()) == (
        before[cached.relative_to(study).as_posix()],
        table,
    )
