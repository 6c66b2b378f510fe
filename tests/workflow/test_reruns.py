"""After any edit, only what depends on it is redone, and the results equal a clean run's."""

import os
import re
import shutil

import pytest

from edited_project import (
    add_external_set,
    add_image,
    add_imported_model,
    delete_metadata_and_edit_config,
    move_dataset,
    move_project,
    remove_image,
    reorder_config_and_labels,
    replace_in_place,
    touch_all_files,
)
from fundusflow.cli.main import main
from fundusflow.jobs.job_records import read_job_records
from fundusflow.networks.hardware import has_bf16
from helpers import (
    ROOT,
    TINY,
    count_jobs_by_rule,
    read_result_files,
    write_photograph,
    write_random_weights,
)

COSTLY_RULES = ("crop", "prepare", "convert", "features", "fit")
PAGES = "report provenance index"
RANKS = f"statistics model history {PAGES}"
SCORES = f"predictions {RANKS}"
STUDY = f"publish_splits {SCORES}"
FIXED_NAMES = f"list_d publish_dataset contact_sheet audit_dataset {STUDY}"
FOLDS = f"splits baselines fingerprint fit audit_dataset {STUDY}"
LABELS = f"manifest cohort {FOLDS} {FIXED_NAMES}"
IMAGES = f"crop duplicates prepare features {LABELS}"
EXTERNAL = "draw crop duplicates manifest publish_dataset contact_sheet audit_dataset list_e"

CAMERAS = ["<b>$0&$</b>", "<b>$1&$</b>"]

EDITS = {
    "Touch every input and source file": (touch_all_files, ""),
    "Reorder keys, write 1 as 1.0, or save the labels another way": (reorder_config_and_labels, ""),
    "Add a comment to the code": (
        lambda project: project.edit_module("images/crop.py", "import cv2", "import cv2  # Why."),
        "",
    ),
    "Change threads or partition": (
        lambda project: project.config.update(slurm={"cpu_partition": "x"}),
        "",
    ),
    "Change alpha": (lambda project: project.study.update(ranking={"alpha": 0.2}), RANKS),
    "Change alpha, with .snakemake deleted": (delete_metadata_and_edit_config, FIXED_NAMES),
    "Change the target sensitivity": (
        lambda project: project.study.update(sensitivity=0.8),
        SCORES,
    ),
    "Move the project": (move_project, ""),
    "Move the dataset and the weights": (move_dataset, FIXED_NAMES),
    "Add an external set": (
        add_external_set,
        f"{EXTERNAL} prepare features external external_clearance {STUDY}",
    ),
    "Add a reference": (lambda project: project.study.update(reference="shortcut"), RANKS),
    "Add an imported model": (add_imported_model, SCORES),
    "Add a classifier": (
        lambda project: project.study["classifiers"].append("knn"),
        f"fit {SCORES}",
    ),
    "Change the target to another column": (
        lambda project: project.study.update(target={"column": "camera", "classes": CAMERAS}),
        LABELS,
    ),
    "Change a classifier's parameter": (
        lambda project: project.study["classifiers"][0]["params"].update(C=5),
        f"fit {SCORES}",
    ),
    "Change a classifier's code": (
        lambda project: project.edit_module(
            "classifiers/kinds/svm.py", "return 1 / ", "return 2 / "
        ),
        f"fit {SCORES}",
    ),
    "Change the split's seed": (lambda project: project.study["split"].update(seed=1), FOLDS),
    "Correct a label": (
        lambda project: project.replace_text(
            "data/labels.csv", "secret000left,0", "secret000left,3"
        ),
        LABELS,
    ),
    "Replace a weights file": (
        lambda project: write_random_weights(
            project.directory / "weights" / f"{TINY}.safetensors", seed=1
        ),
        f"weights convert features fit {SCORES}",
    ),
    "Change the filter's code": (
        lambda project: project.edit_module("images/filters.py", "_GAIN = 4", "_GAIN = 3"),
        f"prepare features fit contact_sheet audit_dataset {SCORES}",
    ),
    "Change the reports' style sheet": (
        lambda project: project.replace_text("code/workflow/report/page.css", "15px", "16px"),
        f"audit_dataset {PAGES}",
    ),
    "Add a file that no label names": (
        lambda project: write_photograph(project.directory / "data" / "stray.jpg", seed=902),
        FIXED_NAMES,
    ),
    "Add an image": (add_image, IMAGES),
    "Remove an image": (remove_image, IMAGES),
    "Replace an image, keeping its old mtime": (replace_in_place, IMAGES),
}


@pytest.mark.parametrize("name", EDITS)
def test_edit_reruns_exactly_the_dependent_jobs(project, name):
    edit, expected = EDITS[name]
    edit(project)
    rules = set(count_jobs_by_rule(project.run("--dry-run", cores=1)))
    assert rules == set(expected.split())


def assert_equal_to_clean_run(project, cores):
    edited = read_result_files(project.directory)
    shutil.rmtree(project.directory / "results")
    project.run("leaderboards", cores=cores)
    assert read_result_files(project.directory) == edited


def read_newest_notes(project, rule):
    directories = {path.parents[1] for path in project.directory.glob("results/**/.receipts/part*")}
    jobs = {
        out: list(jobs.values())[-1]
        for f in directories
        for out, jobs in read_job_records(f).items()
    }
    outputs = (project.directory / out for out, job in jobs.items() if job["rule"] == rule)
    return jobs[str(max(outputs, key=os.path.getmtime).relative_to(project.directory))]["notes"]


@pytest.mark.slow
def test_edits_compute_only_new_images_and_equal_a_forced_run_on_one_core(project):
    for name, (edit, _) in EDITS.items():
        if not re.search("weights|filter|external|imported|column", name):
            edit(project)
    project.run("leaderboards")
    for rule in ("crop", "prepare", "features"):
        assert read_newest_notes(project, rule)["computed"] == 2
    edited = read_result_files(project.directory)
    project.run("leaderboards", "--forceall", cores=1)
    for rule in ("crop", "prepare", "features"):
        assert read_newest_notes(project, rule)["computed"] == 30
    assert read_result_files(project.directory) == edited


def test_moving_files_does_not_mask_another_edit(project):
    move_dataset(project)
    project.study["classifiers"][0]["params"]["C"] = 5
    assert set(count_jobs_by_rule(project.run("--dry-run"))) == {"fit", *FIXED_NAMES.split()}


def test_edit_is_detected_with_only_the_mtime_trigger(project):
    project.study["ranking"] = {"alpha": 0.2}
    output = project.run("--dry-run", "--rerun-triggers", "mtime")
    assert set(count_jobs_by_rule(output)) == set(FIXED_NAMES.split())


@pytest.mark.slow
def test_emptied_records_and_metadata_do_not_block_a_run(project):
    for pattern in (
        "results/**/.receipts/*",
        ".snakemake/fundusflow/*.json",
        ".snakemake/metadata/*",
    ):
        for path in project.directory.glob(pattern):
            path.write_bytes(b"")
    (project.directory / "results" / "studies" / "s" / "provenance.json").write_bytes(b"")
    project.run("--forcerun", "statistics")
    assert main(["verify", str(project.directory)]) == 0


@pytest.mark.skipif(not has_bf16(), reason="needs a processor with bfloat16")
def test_feature_path_depends_on_precision(project):
    project.config["precision"] = "fp32"
    assert set(count_jobs_by_rule(project.run("--dry-run"))) == {
        "features",
        "fit",
        *SCORES.split(),
    }


@pytest.mark.slow
def test_reverting_an_edit_reuses_earlier_fits(project):
    original = read_result_files(project.directory)
    project.study["split"]["seed"] = 1
    project.run("leaderboards")
    assert read_result_files(project.directory) != original
    project.study["split"]["seed"] = 0
    assert set(count_jobs_by_rule(project.run("leaderboards"))) == {
        "publish_splits",
        "predictions",
        "statistics",
        "history",
        "leaderboards",
    }
    assert read_result_files(project.directory) == original


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, (_, rules) in EDITS.items() if rules])
def test_each_edit_alone_equals_a_clean_run(project, name):
    EDITS[name][0](project)
    project.run("leaderboards")
    assert_equal_to_clean_run(project, cores=2)


def test_docs_list_the_costly_rules_of_each_edit():
    page = (ROOT / "docs" / "reruns.md").read_text()
    for name, (_, rules) in EDITS.items():
        costly_rules = ", ".join(f"`{rule}`" for rule in COSTLY_RULES if rule in rules.split())
        description = costly_rules or ("Only quick jobs" if rules else "Nothing")
        assert f"| {name} | {description} |" in page
