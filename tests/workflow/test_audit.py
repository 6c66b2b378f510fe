"""What an auditor does with a finished project: its summary, `verify` and `clean`."""

import shutil

import pytest

from edited_project import move_project, reorder_config_and_labels
from fundusflow.cli.main import main
from helpers import (
    count_jobs_by_rule,
)


def test_snakemake_summary_traces_the_report_to_labels_and_photographs(project):
    rows = [line.split("\t") for line in project.run("--detailed-summary").splitlines()]
    inputs = {row[0]: row[4].split(",") for row in rows if len(row) == 8}
    reached = set()
    waiting = [path for path in inputs if path.endswith("report.html")]
    while waiting:
        path = waiting.pop()
        waiting += set(inputs.get(path, ())) - reached
        reached.update(waiting)
    assert {"data", "data/labels.csv"} <= reached


@pytest.mark.slow
def test_second_config_keeps_the_first_in_the_index_and_clean_keeps_both(project, capsys):
    first = project.config["studies"].pop("s")
    project.config["studies"]["t"] = first | {"classifiers": ["knn"]}
    project.run("leaderboards")
    project.config["studies"]["t"] = first
    project.run()
    index = (project.directory / "results" / "index.html").read_text()
    current, _, earlier = index.partition('<section id="not-in-this-config"')
    assert "studies/s/report.html" in earlier
    assert "studies/t/report.html" in current
    report = (project.directory / "results/studies/t/report.html").read_text()
    assert "2 distinct models have been scored on these patients, in 3 runs" in report

    (unused,) = project.directory.glob("results/fits/*/*/*+knn-*")
    assert main(["clean", str(project.directory)]) == 0
    assert [line.split("in ")[1] for line in capsys.readouterr().out.splitlines()[:-1]] == [
        str(unused)
    ]
    assert unused.exists()
    assert main(["clean", str(project.directory), "--yes"]) == 0
    assert not unused.exists()
    capsys.readouterr()
    assert main(["verify", str(project.directory)]) == 0
    output = capsys.readouterr().out
    assert output.count(": verified\n") == 2
    assert "Not checked" not in output
    assert not count_jobs_by_rule(project.run("--dry-run"))


def test_verify_needs_only_the_study_directory_and_detects_edited_labels(project, tmp_path, capsys):
    alone = shutil.copytree(project.directory / "results" / "studies" / "s", tmp_path / "sent")
    assert main(["verify", str(alone)]) == 0
    assert "Not checked: the labels and photographs of d" in capsys.readouterr().out
    move_project(project)
    for name in ("images", "features", "fits"):
        shutil.rmtree(project.directory / "results" / name)
    reorder_config_and_labels(project)
    assert main(["verify", str(project.directory)]) == 0
    project.replace_text("data/labels.csv", "secret000left,0", "secret000left,1")
    assert main(["verify", str(alone), "--data", f"d={project.directory / 'data'}"]) == 1
    assert "labels.csv: its labels were altered" in capsys.readouterr().err
