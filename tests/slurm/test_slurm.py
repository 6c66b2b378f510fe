"""Studies on a real SLURM with accounting: `make test-slurm`.

The gpu partition's devices are stand-ins, so they test placement and not CUDA.
"""

import re
import sys

import pytest

from fundusflow.jobs.job_records import read_job_records
from helpers import (
    TINY,
    read_result_files,
    run_snakemake,
    write_clinic_dataset,
    write_file,
    write_random_weights,
)

pytestmark = pytest.mark.slurm
HAS_ACCOUNTING = True


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    dataset = write_clinic_dataset(directory / "data", 12) | {"path": str(directory / "data")}
    backbone = {
        "name": TINY,
        "weights": write_random_weights(directory / "w.safetensors"),
        "size": 64,
    }
    study = {"split": {"folds": 2}, "backbones": [backbone], "classifiers": ["svm", "knn"]}
    return {"datasets": {"d": dataset}, "studies": {"s": study}, "precision": "fp32"}


def list_submissions(project):
    lines = project.run("sacct", "-XnP", "-S", "now-1hours", "-o", "WorkDir,AllocTRES,SubmitLine")
    return [line for line in lines.splitlines() if line.startswith(f"{project.directory}|")]


def test_study_takes_few_jobs_ignores_later_edits_and_equals_a_local_run(project, config, tmp_path):
    project.run("sacctmgr", "-i", "add", "qos", "steady")
    reservation = "reservation=ours users=root start=now duration=600 nodes=cpu1 flags=flex"
    project.run("scontrol", "create", *reservation.split())
    slurm = {"account": "root", "qos": "steady", "constraint": "fast", "reservation": "ours"}
    project.configure(config | {"device": "cpu", "slurm": slurm | {"max_runtime": "0:25:00"}})
    dry_run = project.run(*project.build_command("--dry-run"))
    project.hold_queue()
    driver = project.start()
    project.wait_until(lambda: project.list_jobs("PD"))
    write_file(project.directory / "config.yaml", "studies: {s: [")
    project.hold_queue(False)
    assert driver.wait(1200) == 0, project.read_log()
    limits = project.run("sacct", "-XnP", "-S", "now-1hours", "-q", "steady", "-o", "TimelimitRaw")
    project.run("scontrol", "delete", "reservation=ours")

    jobs = list_submissions(project)
    assert len(jobs) == 7
    assert max(map(int, limits.split())) == 25
    for job in jobs:
        assert not re.search("gres/gpu|--gpus|--gres", job)
        for flag in ("--account=root", "--qos=steady", "-C fast", "--reservation=ours"):
            assert flag in job
    outputs = re.findall(r"^\s+output: (.*)", dry_run, re.MULTILINE)
    lineages = {
        output: lineage
        for directory in project.directory.glob("results/**/.receipts")
        for output, lineage in read_job_records(directory.parent).items()
    }
    assert {path for line in outputs for path in line.split(", ")} == lineages.keys()
    for lineage in lineages.values():
        assert all(job["peak_mb"] < job["requested_mb"] for job in lineage.values() if job["rule"])
    run_snakemake(tmp_path / "local", config, "leaderboards", cores=1)
    assert read_result_files(project.directory) == read_result_files(tmp_path / "local")
    project.run(sys.executable, "-m", "fundusflow", "verify")
    project.configure(config | {"device": "cpu"})
    assert "Nothing to do" in project.run(*project.build_command())


def test_network_jobs_share_one_gpu_and_a_device_fault_is_retried(project, config):
    project.configure(config | {"slurm": {"gpu_model": "a100-80gb"}})
    output = project.run(*project.build_command("leaderboards", "--retries=1"), check=False)
    assert "was allotted a GPU, but torch" in output
    job, _ = [job for job in list_submissions(project) if "gres/gpu" in job]
    assert "gres/gpu=1" in job
    assert "--gpus=a100-80gb:1" in job
    assert "-p gpu" in job
    assert job.count("features:") == 2


def test_rejected_job_ends_the_run_with_the_fix(project, config):
    project.configure(config | {"slurm": {"cpu_partition": "none"}})
    output = project.run(*project.build_command("audit"), check=False)
    assert re.search("invalid partition.*Set `slurm.cpu_partition`", output)


def test_job_that_can_never_start_is_cancelled_with_the_fix(project, config):
    project.configure(config)
    project.hold_queue()
    driver = project.start("audit")
    project.wait_until(lambda: project.list_jobs("PD"))
    project.run("scontrol", "update", "partition=cpu", "MaxTime=1", "state=up")
    exit_status = driver.wait(300)
    project.run("scontrol", "update", "partition=cpu", "MaxTime=INFINITE")
    assert exit_status != 0
    assert "PartitionTimeLimit. Set `slurm.max_runtime`" in project.read_log()
    assert not project.list_jobs("PD")


def test_doctor_runs_a_job_of_each_kind(project, config):
    project.configure(config | {"slurm": {"gres": "gpu:a100-80gb:1"}})
    line = [sys.executable, "-m", "fundusflow", "doctor", "--wait", "300"]
    output = project.run(*line, check=False)
    assert re.search("^ok +a CPU job: .* sees the data", output, re.MULTILINE)
    assert re.search("^FAILED +a GPU job: This job was allotted a GPU", output, re.MULTILINE)
    (job,) = [job for job in list_submissions(project) if "gres/gpu=1" in job]
    assert "--gres=gpu:a100-80gb:1" in job
    assert "--gpus" not in job

    project.configure(config | {"slurm": {"gpu_partition": "gpus"}})
    project.hold_queue()
    output = project.run(*line[:-1], "0", check=False)
    assert re.search("^unknown +a CPU job: SLURM accepted the job", output, re.MULTILINE)
    assert re.search("^FAILED +a GPU job: .*Set `slurm.cpu_partition`", output, re.MULTILINE)
    assert not project.list_jobs("PD")
