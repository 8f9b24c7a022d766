"""Run by `make test-cluster`, which starts a real Slurm."""

import subprocess

import pandas as pd
import pytest
import torch
from helpers import INTERP, wait_until

import interp

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("verdicts_only")]

STUDY = """
seeds = [0, 1]
task.digits = 2
# Long enough to interrupt, and gentle enough that rounding differences stay small.
training = { steps = 2000, batch_size = 8, learning_rate = 1e-5 }
slurm = { partition = "test", time = "0:10:00" }

[[variant]]
name = "baseline"
"""


def slurm(*command):
    return subprocess.check_output(command, text=True).split()


def checkpointed(folder):
    wait_until(lambda: len(list(folder.glob("runs/*/*/checkpoint.safetensors"))) == 2)


@pytest.fixture
def study(tmp_path):
    (tmp_path / "study.toml").write_text(STUDY)
    return tmp_path / "study.toml"


def submit(study, out):
    return subprocess.Popen([INTERP, "study", study, "--executor", "slurm", "--out", out], stdout=subprocess.DEVNULL)


def assert_same_as_local(study, out):
    local = interp.run_study(study, out=out.with_name("local"), jobs=1, device="cpu").table
    remote = pd.read_csv(out / "results.csv")
    assert remote["run"].tolist() == local["run"].tolist()
    assert remote["final_loss"].tolist() == pytest.approx(local["final_loss"].tolist(), abs=1e-4)
    for path in remote["run"]:
        weights = (interp.load_run(folder / path).weights for folder in (out, out.with_name("local")))
        torch.testing.assert_close(*weights, atol=1e-3, rtol=0)


def test_a_cancelled_job_is_reported_and_repeating_the_command_finishes_it(study, tmp_path):
    out = tmp_path / "out"
    with submit(study, out) as process:
        checkpointed(out)
        assert sorted(slurm("squeue", "-h", "-t", "R", "-o", "%N")) == ["node1", "node2"]
        slurm("scancel", slurm("squeue", "-h", "-t", "R", "-o", "%i")[0])
    assert process.returncode == 1
    assert pd.read_csv(out / "results.csv")["error"].dropna().str.contains("Slurm job").tolist() == [True]
    assert submit(study, out).wait() == 0
    assert_same_as_local(study, out)


@pytest.mark.parametrize("how", ["requeue", "warning signal"])
def test_a_preempted_job_resumes_by_itself(study, tmp_path, how):
    out = tmp_path / "out"
    with submit(study, out) as process:
        checkpointed(out)
        job = slurm("squeue", "-h", "-t", "R", "-o", "%i")[0]
        slurm(*(["scontrol", "requeue", job] if how == "requeue" else ["scancel", "--signal", "USR2", f"{job}.0"]))
        wait_until(lambda: slurm("squeue", "-h", "-r", "-t", "PD", "-j", job))
        slurm("scontrol", "update", f"JobId={job}", "StartTime=now")  # Slurm would hold it for two minutes.
    assert process.returncode == 0
    assert_same_as_local(study, out)


def test_an_unknown_partition_is_bad_input(study, tmp_path):
    study.write_text(STUDY.replace('"test"', '"nowhere"'))
    with pytest.raises(interp.InputError, match="Slurm refused"):
        interp.run_study(study, out=tmp_path / "out", executor="slurm")
