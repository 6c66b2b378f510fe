"""After random edits, damage and kills, a rerun equals a clean run."""

import random
import re
import shutil
import subprocess
import time

import psutil
import pytest

from edited_project import Project
from helpers import ROOT, build_snakemake_command, read_result_files, write_clinic_dataset

TARGET = "leaderboards"
CONFIG_EDITS = [
    {"sensitivity": 0.8},
    {"sensitivity": 0.7},
    {"seed": 1},
    {"split": {"folds": 2, "seed": 1}},
    {"classifiers": ["knn", "decision_tree"]},
    {"reference": "majority"},
]


def choose_result(project, generator, directories):
    paths = (
        path for name in directories for path in project.directory.glob(f"results/{name}/**/*")
    )
    return generator.choice(sorted(path for path in paths if path.is_file()))


def truncate_result(project, generator, directories):
    path = choose_result(project, generator, directories)
    content = path.read_bytes()
    path.write_bytes(content[: content.rfind(b"\n", 0, len(content) // 2) + 1])
    return f"truncate {path}"


def delete_result(project, generator, directories):
    path = choose_result(project, generator, directories)
    path.unlink()
    return f"delete {path}"


def edit_config(project, generator, directories):
    edit = generator.choice(CONFIG_EDITS)
    project.study.update(edit)
    return f"set {edit}"


def edit_label(project, generator, directories):
    path = project.directory / "data/labels.csv"
    image = f"secret{generator.randrange(12):03}left"
    grade = generator.randrange(5)
    path.write_text(re.sub(rf"{image},\d", f"{image},{grade}", path.read_text()))
    return f"grade {image} as {grade}"


def kill_run(project, generator, directories):
    """Kill only the driver, while a job is running, and check that the job ends too."""
    line = build_snakemake_command(
        project.directory, project.config, TARGET, root=project.directory / "code"
    )
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        [*line, "--forcerun", "predictions"], cwd=project.directory, **quiet
    ) as run:
        driver = psutil.Process(run.pid)
        logs = project.directory / "results/logs"
        start_time = time.time()
        while run.poll() is None and not any(
            path.stat().st_mtime > start_time for path in logs.rglob("*.log")
        ):
            time.sleep(0.05)
        time.sleep(generator.uniform(0, 1))
        jobs = driver.children(recursive=True) if run.poll() is None else []
        run.kill()
    _, survivors = psutil.wait_procs(jobs, timeout=5)
    assert all(job.status() == psutil.STATUS_ZOMBIE for job in survivors)
    return "kill"


def test_damage_and_a_kill_leave_the_results_of_a_clean_run(project):
    expected = read_result_files(project.directory)
    generator = random.Random(0)
    original_study = dict(project.study)
    project.study["sensitivity"] = 0.8
    kill_run(project, generator, ())
    project.config["studies"]["s"] = original_study
    operations = [
        operation(project, generator, ("fits", "studies"))
        for operation in (truncate_result, delete_result, truncate_result)
    ]
    project.run(TARGET)
    assert read_result_files(project.directory) == expected, operations


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_random_sequences_end_in_the_results_of_a_clean_run(tmp_path, seed):
    study = {"split": {"folds": 2}, "backbones": ["pixels"], "classifiers": ["knn"]}
    study["augment"] = "none"
    config = {
        "datasets": {"d": write_clinic_dataset(tmp_path / "edited/data", 12)},
        "studies": {"s": study},
    }
    project = Project(tmp_path / "edited", config)
    clean = Project(tmp_path / "clean", config)
    (project.directory / "code").symlink_to(ROOT)
    project.run(TARGET)
    generator = random.Random(seed)
    operations = []
    directories = ("datasets", "images", "duplicates", "features", "splits", "fits", "studies")
    choices = [truncate_result, delete_result, edit_config, edit_label, kill_run]
    for _ in range(3):
        for operation in generator.choices(choices, k=3):
            operations.append(operation(project, generator, directories))
        project.run(TARGET)
        shutil.rmtree(clean.directory, ignore_errors=True)
        shutil.copytree(project.directory / "data", clean.directory / "data")
        (clean.directory / "code").symlink_to(ROOT)
        clean.run(TARGET)
        assert read_result_files(project.directory) == read_result_files(clean.directory), (
            operations
        )
