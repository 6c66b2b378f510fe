"""From `init` to the audit page, in a project with braces in its paths that is then moved."""

import sys

import numpy as np

from fundusflow.images.codec import encode_jpeg
from helpers import run_command, write_file, write_photograph

FUNDUSFLOW = [sys.executable, "-m", "fundusflow"]


def test_config_from_init_runs_after_the_project_has_moved(tmp_path):
    project = tmp_path / "first"
    lines = ["Aufnahme;Befund"]
    for index in range(24):
        name = f"{100 + index // 2}_{('OS', 'OD')[index % 2]}.jpg"
        grade = 3 * (index // 2 % 2)
        write_photograph(project / "photos {2024}" / name, seed=index, grade=grade)
        lines.append(f"{name};{'Severe' if grade else 'No DR'}")
    write_file(project / "photos {2024}" / name, encode_jpeg(np.zeros((200, 200, 3), np.uint8)))
    write_file(project / "grades {v2}.csv", "\n".join(lines))
    run_command([*FUNDUSFLOW, "init", "photos {2024}", "--labels", "grades {v2}.csv"], project)
    # Without the pattern that `init` wrote, the run infers the patients and must say so.
    config = (project / "config.yaml").read_text().replace("name_pattern:", "# name_pattern:")
    write_file(project / "config.yaml", config)
    project = project.rename(tmp_path / "second {moved}")

    output = run_command([*FUNDUSFLOW, "run", "audit", "--cores", "1"], project)
    rule = "inferred from file names of the form"
    assert f"Dataset mine, patient: {rule} `{{patient}}_{{eye}}` (12 patients)" in output
    assert "Dataset mine, grade: the column 'Befund'; No DR (12), Severe (12)" in output
    page = (project / "results/datasets/mine/audit.html").read_text()
    assert page.index("How your data was read") < page.index("Data: mine")
    assert rule in page
    assert "1 of 12 in the class Referable" in page
    assert "100_OS" not in page
