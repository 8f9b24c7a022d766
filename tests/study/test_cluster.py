"""Run by `make test-cluster`, which starts a real Slurm."""

import subprocess
from contextlib import contextmanager

import pandas as pd
import pytest
import torch
from helpers import INTERP, wait_until

import interp

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("verdicts_only")]

STUDY = """
seeds = [0, 1]
task.digits = 2
training = { steps = 200, batch_size = 8 }
slurm = { partition = "test", time = "10", sbatch = { comment = "a test" } }

[[variant]]
name = "baseline"
"""

# Python runs this as it starts. A job then waits after its first checkpoint until the test lets it go, so none races.
GATE = """
import os, pathlib, time
if "SLURM_JOB_ID" in os.environ:
    from interp.runs import fitting, folder
    write = folder.RunFolder.write_checkpoint
    def write_and_wait(*given):
        write(*given)
        while not pathlib.Path(__file__).with_name("open").exists():
            time.sleep(0.1)
    fitting._CHECKPOINT_SECONDS, folder.RunFolder.write_checkpoint = 0, write_and_wait
"""


def slurm(*command):
    return subprocess.check_output(command, text=True).split()


def checkpointed(folder):
    wait_until(lambda: len(list(folder.glob("runs/*/*/checkpoint.safetensors"))) == 2)


@pytest.fixture
def study(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(GATE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    (tmp_path / "study.toml").write_text(STUDY)
    return tmp_path / "study.toml"


@contextmanager
def submitted(study, out):
    """The jobs go on when the block ends."""
    command = [INTERP, "study", study, "--executor", "slurm", "--out", out]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            study.with_name("open").touch()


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
    with submitted(study, out) as process:
        checkpointed(out)
        assert sorted(slurm("squeue", "-h", "-t", "R", "-o", "%N")) == ["node1", "node2"]
        job = slurm("squeue", "-h", "-t", "R", "-o", "%i")[0]
        slurm("scancel", job)
        wait_until(lambda: slurm("squeue", "-h", "-t", "all", "-j", job, "-o", "%T") == ["CANCELLED"])
    assert process.returncode == 1
    assert pd.read_csv(out / "results.csv")["error"].dropna().str.contains("Slurm job.*CANCELLED").tolist() == [True]
    with submitted(study, out) as process:
        pass
    assert process.returncode == 0
    assert_same_as_local(study, out)


@pytest.mark.parametrize("how", ["requeue", "warning signal"])
def test_a_preempted_job_resumes_by_itself(study, tmp_path, how):
    out = tmp_path / "out"
    with submitted(study, out) as process:
        checkpointed(out)
        job = slurm("squeue", "-h", "-t", "R", "-o", "%i")[0]
        slurm(*(["scontrol", "requeue", job] if how == "requeue" else ["scancel", "--signal", "USR2", f"{job}.0"]))
        wait_until(lambda: slurm("squeue", "-h", "-r", "-t", "PD", "-j", job))
        # Slurm would hold it for two minutes. Started in the same second, it would find its credential revoked.
        slurm("scontrol", "update", f"JobId={job}", "StartTime=now+3")
    assert process.returncode == 0
    assert_same_as_local(study, out)


def test_jobs_wait_for_nodes_that_are_down(study, tmp_path):
    study.with_name("open").touch()
    reasons = []

    def bring_the_nodes_back(event):
        if "PartitionNodeLimit" in event.stage and not reasons:
            reasons.append(event.stage)
            slurm("scontrol", "update", "PartitionName=test", "MaxNodes=UNLIMITED")

    # A partition that has no node to give makes Slurm name the same reason as nodes that are down do.
    slurm("scontrol", "update", "PartitionName=test", "MaxNodes=0")
    try:
        found = interp.run_study(study, out=tmp_path / "out", executor="slurm", jobs=1, progress=bring_the_nodes_back)
    finally:
        slurm("scontrol", "update", "PartitionName=test", "MaxNodes=UNLIMITED")
    assert (reasons, found.failed) == (["training on Slurm (waiting: PartitionNodeLimit)"], [])


def test_an_unknown_partition_is_bad_input(study, tmp_path):
    study.write_text(STUDY.replace('"test"', '"nowhere"'))
    with pytest.raises(interp.InputError, match="Slurm refused"):
        interp.run_study(study, out=tmp_path / "out", executor="slurm")


def test_a_job_that_can_never_start_is_not_awaited(study, tmp_path):
    study.write_text(STUDY.replace('time = "10"', 'time = "1-0"'))
    with pytest.raises(interp.InputError, match="can never start .Partition"):
        interp.run_study(study, out=tmp_path / "out", executor="slurm")
