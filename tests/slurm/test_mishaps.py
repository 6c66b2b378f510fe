"""Failures on a real SLURM without accounting, which forgets a job soon after its end."""

import shlex
import shutil

import psutil
import pytest

from helpers import read_result_files, run_snakemake, write_clinic_dataset

pytestmark = pytest.mark.slurm
HAS_ACCOUNTING = False
CONFIG = {
    "datasets": {"d": {"format": "table", "path": "data"}},
    "studies": {"s": {"split": {"folds": 2}, "backbones": ["pixels"], "classifiers": ["knn"]}},
    "slurm": {"account": "lab"},
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    directory = tmp_path_factory.mktemp("clean")
    write_clinic_dataset(directory / "data", 12)
    run_snakemake(directory, CONFIG, "leaderboards", cores=1)
    return directory


@pytest.fixture
def project(project, clean):
    """It lacks the fit and what follows, which are two jobs."""
    shutil.copytree(clean, project.directory, dirs_exist_ok=True)
    for directory in project.directory.glob("results/fits/*/*/pixels+knn-*"):
        shutil.rmtree(directory)
    shutil.rmtree(project.directory / "results" / "studies")
    project.configure(CONFIG)
    return project


def suspend_running_job(project):
    (job,) = project.wait_until(lambda: project.list_jobs("R"))
    project.run("scancel", "--full", "--signal=STOP", job)
    return job


def kill_driver(driver):
    (command,) = psutil.Process(driver.pid).children()
    command.kill()
    driver.wait()


def get_request(project):
    minutes, megabytes = (project.list_jobs("PD,R,ST", field)[0] for field in ("%l", "%m"))
    return int(minutes.partition(":")[0]), int(megabytes.removesuffix("M"))


def test_timed_out_job_is_retried_with_a_longer_limit(project, clean):
    driver = project.start("leaderboards")
    job = suspend_running_job(project)
    minutes, megabytes = get_request(project)
    project.hold_queue()
    project.run("scontrol", "update", f"job={job}", "EndTime=now+1")
    project.wait_until(lambda: project.list_jobs("PD"))
    assert get_request(project) == (2 * minutes, 2 * megabytes)
    project.hold_queue(False)
    assert driver.wait(600) == 0, project.read_log()
    assert read_result_files(project.directory) == read_result_files(clean)


def test_cancelled_job_and_a_finished_one_are_distinguished_after_slurm_drops_them(project, clean):
    project.hold_queue()
    driver = project.start("leaderboards", "--slurm-init-seconds-before-status-checks", "75")
    (job,) = project.wait_until(lambda: project.list_jobs("PD"))
    project.run("scancel", job)
    project.hold_queue(False)
    assert driver.wait(900) == 0, project.read_log()
    assert project.read_log().count("left the queue unfinished") == 1
    assert project.read_log().count("Submitted SLURM job") == 3
    assert read_result_files(project.directory) == read_result_files(clean)


def test_driver_inside_sbatch_continues_after_a_killed_one(project, clean):
    driver = project.start("leaderboards")
    orphan = suspend_running_job(project)
    kill_driver(driver)
    assert project.list_jobs("R,ST") == [orphan]
    flags = [
        "--wait",
        "--mem-per-cpu=500",
        "--ntasks=2",
        "--cpus-per-task=1",
        "--output=log",
        "--wrap",
    ]
    project.run("sbatch", *flags, shlex.join(project.build_command("leaderboards")))
    assert project.read_log().count("Submitted SLURM job") == 2
    assert orphan not in project.list_jobs("R,ST,CG")
    assert read_result_files(project.directory) == read_result_files(clean)


def test_job_that_outlives_its_driver_is_not_run_again(project, clean):
    project.hold_queue()
    driver = project.start("leaderboards")
    project.wait_until(lambda: "publish_splits" in project.read_log() and project.list_jobs("PD"))
    kill_driver(driver)
    project.hold_queue(False)
    project.wait_until(lambda: not project.list_jobs("PD,R,CG"))
    assert project.run(*project.build_command("leaderboards")).count("Submitted SLURM job") == 1
    assert read_result_files(project.directory) == read_result_files(clean)


def test_bad_input_is_not_retried(project):
    study = CONFIG["studies"]["s"] | {"split": {"folds": 20}}
    project.configure(CONFIG | {"studies": {"s": study}})
    output = project.run(*project.build_command("leaderboards"), check=False)
    assert "fundusflow: Fold " in output
    assert output.count("Submitted SLURM job") == 1


def test_held_job_is_reported_despite_the_users_squeue_defaults(project):
    project.hold_queue()
    driver = project.start("leaderboards", SQUEUE_PARTITION="gpu", SQUEUE_FORMAT2="JobID")
    (job,) = project.wait_until(lambda: project.list_jobs("PD"))
    project.run("scontrol", "uhold", job)
    project.hold_queue(False)
    project.wait_until(lambda: f"scontrol release {job}" in project.read_log())
    project.run("scontrol", "release", job)
    assert driver.wait(600) == 0, project.read_log()
    assert project.read_log().count("Submitted SLURM job") == 2
