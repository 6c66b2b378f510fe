"""A study with a held-out test set, from its first run to its manuscript files."""

import re
import shutil

import pandas as pd
import pytest
import yaml

from fundusflow import load_study
from fundusflow.common.errors import UserError
from helpers import ROOT, run_snakemake, write_clinic_dataset
from report_checks import extract_page_text, parse_flow_table

pytestmark = pytest.mark.slow

MODEL = "pixels+logistic"
RUN_DEPENDENT_FILES = re.compile(
    r"provenance\.json|dag\.\w+|(tables|figures)/(cost|time).*|scored_models.*"
)
"""They hold checksums of the label table, times, or the number of runs."""


def read_outputs(project):
    """Return the content of the study's files, and the text of the pages without the times."""
    study_directory = project / "results/studies/s"
    outputs = {
        "audit": extract_page_text(project / "results/datasets/d/audit.html", "data-d").encode()
    }
    for path in study_directory.rglob("*"):
        name = path.relative_to(study_directory).as_posix()
        if path.is_file() and not RUN_DEPENDENT_FILES.fullmatch(name) and "/." not in f"/{name}":
            outputs[name] = path.read_bytes()
    run_sections = rb'(?s)<section id="(time-and-memory|jobs).*?</section>'
    outputs["report.html"] = re.sub(run_sections, b"", outputs["report.html"])
    return outputs


@pytest.fixture(scope="module")
def held_out_run(tmp_path_factory):
    """Run, reverse every held-out label, and run again. Return the outputs of both runs too."""
    project = tmp_path_factory.mktemp("held_out")
    study = {
        "split": {"folds": 3, "test_fraction": 0.3},
        "backbones": ["pixels"],
        "classifiers": ["logistic", "knn"],
        "augment": "none",
    }
    dataset = write_clinic_dataset(project / "data", 24) | {"show_images": True}
    config = {"datasets": {"d": dataset}, "studies": {"s": study}}
    run_snakemake(project, config)
    first_outputs = read_outputs(project)

    held_out_ids = list(load_study(project / "results/studies/s").left_out["image_id"])
    labels = pd.read_csv(project / "data/labels.csv")
    is_held_out = labels["image"].isin(held_out_ids)
    labels.loc[is_held_out, "grade"] = labels["grade"].lt(2) * 4
    labels.to_csv(project / "data/labels.csv", index=False)
    run_snakemake(project, config)
    second_outputs = read_outputs(project)

    study["test_model"] = MODEL
    run_snakemake(project, config)
    return {
        "project": project,
        "config": config,
        "held_out_labels": labels[is_held_out].set_index("image")["grade"],
        "first_outputs": first_outputs,
        "second_outputs": second_outputs,
    }


@pytest.fixture
def study_directory(held_out_run):
    return held_out_run["project"] / "results/studies/s"


def test_held_out_labels_change_no_output_without_test_model(held_out_run):
    first, second = held_out_run["first_outputs"], held_out_run["second_outputs"]
    assert len(held_out_run["held_out_labels"]) >= 6
    assert {"predictions.csv", "model/model.json", "figures/flow.svg"} <= first.keys()
    assert first.keys() == second.keys()
    assert [name for name in first if first[name] != second[name]] == []


def test_only_left_out_names_the_held_out_images_without_test_model(held_out_run):
    pattern = "|".join(held_out_run["held_out_labels"].index).encode()
    outputs = held_out_run["first_outputs"]
    assert [name for name in outputs if re.search(pattern, outputs[name])] == ["left_out.csv"]


def test_test_model_scores_that_model_alone_on_the_held_out_images(held_out_run, study_directory):
    study = load_study(study_directory)
    labels = held_out_run["held_out_labels"]
    rows = study.held_out_predictions.set_index("image_id")
    assert set(rows["model"]) == {MODEL}
    assert rows["truth"].to_dict() == (labels >= 2).to_dict()
    screening = study.screening.query("dataset == 'held_out_test' and analysis_unit == 'image'")
    counts = pd.crosstab(rows["truth"], rows["refer"]).reindex(columns=[0, 1], fill_value=0)
    assert screening[["tn", "fp", "fn", "tp"]].to_numpy().tolist() == [list(counts.stack())]
    for name in ("predictions.csv", "leaderboard.csv", "misclassifications.csv"):
        assert (study_directory / name).read_bytes() == held_out_run["second_outputs"][name]
    stored_config = yaml.safe_load((study_directory / "config.yaml").read_text())
    assert stored_config["studies"]["s"]["test_model"] == MODEL
    answer = extract_page_text(study_directory / "report.html", "the-answer")
    assert f"{MODEL} is the only model that has been tested on the held-out set." in answer


def test_flow_diagram_counts_photographs_and_patients(held_out_run, study_directory):
    held_out_count = len(held_out_run["held_out_labels"])
    flow = parse_flow_table(study_directory / "report.html")["Study s"]
    assert flow["Kept apart, as the held-out test set"] == -held_out_count
    diagram = (study_directory / "figures/flow.svg").read_text()
    for count in (48, held_out_count, 48 - held_out_count):
        assert f">{count} photographs of {count // 2} patients<" in diagram


def test_methods_cite_exactly_the_entries_of_the_bibliography(study_directory):
    methods = (study_directory / "methods.md").read_text()
    keys = re.findall(r"@\w+\{(.+),", (study_directory / "references.bib").read_text())
    assert set(re.findall(r"(?<!\\)@([\w-]+)", methods)) == set(keys)
    assert {"scott1974cluster", "graham2015kaggle", "pedregosa2011sklearn"} <= set(keys)
    assert not {"wightman2019timm", "holm1979simple", "liu2022deepdrid"} & set(keys)
    assert f"The final {MODEL} was scored on the held-out set" in methods


def test_misclassification_page_lists_the_table_in_order(study_directory):
    image_ids = list(load_study(study_directory).misclassifications["image_id"])
    listed = extract_page_text(study_directory / "misclassifications.html", "list")
    assert image_ids
    assert re.findall(r"secret\w+", listed) == image_ids


def test_documented_figure_is_drawn_from_load_study(held_out_run, monkeypatch):
    monkeypatch.chdir(held_out_run["project"])
    example = re.search(r"(?s)```python\n(.*?)```", (ROOT / "docs/paper.md").read_text())[1]
    exec(example.replace("studies/mine", "studies/s"), {})
    assert (held_out_run["project"] / "sensitivity.pdf").stat().st_size > 1000


def test_load_study_names_a_wrong_directory_or_table(study_directory):
    with pytest.raises(UserError, match=r"has no predictions\.csv"):
        load_study(study_directory.parent)
    with pytest.raises(AttributeError, match="Did you mean 'leaderboard'"):
        _ = load_study(study_directory).leader_board


def test_stored_config_repeats_the_study_in_another_directory(study_directory, tmp_path):
    config = yaml.safe_load((study_directory / "config.yaml").read_text())
    run_snakemake(tmp_path, config, "leaderboards")
    for name in ("predictions.csv", "held_out_predictions.csv", "leaderboard.csv"):
        repeated = tmp_path / "results/studies/s" / name
        assert repeated.read_bytes() == (study_directory / name).read_bytes()


def test_second_test_model_stays_counted_after_it_is_unset(held_out_run, tmp_path):
    project = shutil.copytree(held_out_run["project"], tmp_path / "project")
    config = yaml.safe_load(yaml.safe_dump(held_out_run["config"]))
    report = project / "results/studies/s/report.html"
    config["studies"]["s"]["test_model"] = "pixels+knn"
    run_snakemake(project, config)
    assert "2 different models have been tested on the held-out set" in extract_page_text(report)
    del config["studies"]["s"]["test_model"]
    run_snakemake(project, config)
    assert not report.with_name("held_out_predictions.csv").exists()
    assert "Models already tested on those patients: 2." in extract_page_text(report)
