"""A whole run on a dirty dataset, with a good, a middling and a poor external result."""

import re

import numpy as np
import pandas as pd
import pytest

from fundusflow.cli.main import main
from fundusflow.datasets.drawing import draw_eye
from fundusflow.images.codec import encode_jpeg
from helpers import run_snakemake, write_file
from report_checks import extract_page_text

pytestmark = pytest.mark.slow

DISEASED_COUNT = 20
MISSED_COUNTS = {"good": 0, "middling": 4, "poor": 14}


def write_dataset(directory, seed, missed_count=0, blank_count=0):
    """Diseased eyes have a large patch that raw pixels show, except the first `missed_count`."""
    lines = ["image,grade,patient,eye,Grader A"]
    for patient in range(2 * DISEASED_COUNT):
        grade = 3 if patient < DISEASED_COUNT else 0
        pixels = draw_eye(0, "left", np.random.default_rng([seed, patient])).pixels
        if missed_count <= patient < DISEASED_COUNT:
            pixels[110:230, 160:290, 1] += 90
        if patient < blank_count:
            pixels[:] = 0
        write_file(directory / f"{patient}.jpg", encode_jpeg(pixels))
        lines.append(f"{patient}.jpg,{grade},{seed}-{patient},left,{grade}")
    write_file(directory / "labels.csv", "\n".join(lines) + "\n")
    return {"format": "table", "path": directory.name, "columns": {"grade": "grade"}}


@pytest.fixture(scope="module")
def study_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("verdicts")
    datasets = {"own": write_dataset(directory / "own", 0, blank_count=6) | {"max_unreadable": 0.2}}
    for seed, (name, missed_count) in enumerate(MISSED_COUNTS.items(), start=1):
        datasets[name] = write_dataset(directory / name, seed, missed_count)
    study = {
        "dataset": "own",
        "external": list(MISSED_COUNTS),
        "split": {"folds": 2},
        "preprocess": "crop",
        "augment": "none",
        "backbones": [{"name": "pixels", "size": 8}],
        "classifiers": ["logistic"],
        "analysis_unit": "patient",
        "readers": ["Grader A"],
    }
    run_snakemake(directory, {"datasets": datasets, "studies": {"s": study}})
    return directory / "results" / "studies" / "s"


@pytest.mark.parametrize("name", MISSED_COUNTS)
def test_each_external_set_has_a_separate_verdict_and_analysis(study_directory, name):
    answer = extract_page_text(study_directory / "report.html", "the-answer")
    verdict = re.search(
        rf"dataset {name} \(40 patients\), the result is (\w+).*?missed (\d+)", answer
    )
    assert verdict.groups() == (name, str(MISSED_COUNTS[name]))
    screening = pd.read_csv(study_directory / "screening.csv").set_index("dataset")
    assert set(screening["fn"][name]) == {MISSED_COUNTS[name]}
    assert (study_directory / "figures" / f"external-{name}-roc.pdf").is_file()
    assert "Grader A" in extract_page_text(study_directory / "report.html", f"external-data-{name}")


def test_report_summary_lists_exclusions_by_class(study_directory):
    answer = extract_page_text(study_directory / "report.html", "the-answer")
    assert "0 of 20 in the class Not referable, 6 of 20 in the class Referable" in answer


def test_study_verifies_and_its_report_has_no_placeholder(study_directory):
    assert main(["verify", str(study_directory)]) == 0
    assert not re.search(r"\bnan\b|\(s\)", extract_page_text(study_directory / "report.html"))
