"""`adapt`."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from fundusflow.cli.main import main
from fundusflow.model_directory.reading import read_metadata
from fundusflow.models import Model
from fundusflow.models.adaptation import adapt_model
from fundusflow.models.adapted_head import fit_adapted_head
from fundusflow.scoring.targets import TARGETS
from model_fixtures import read_all_files, rewrite_metadata


def run_adapt(site, labels, output, *options, model="original"):
    arguments = [site / model, site / "photos", site / "next", "--labels", labels, "-o", output]
    return main(["adapt", *map(str, arguments), *options])


def write_labels(table, directory, **options):
    table.to_csv(directory / "labels.csv", index=False, **options)
    return directory / "labels.csv"


def test_adapted_head_is_a_ridge_and_keeps_its_sensitivity_on_new_patients():
    generator = np.random.default_rng(0)
    target = TARGETS["referable"]
    grades = generator.choice([0, 3], 4080)
    features = generator.normal(size=(4080, 30)) + grades[:, None] * np.r_[0.4, np.full(29, 0.05)]
    sensitivities = []
    for rows in np.arange(2000).reshape(-1, 80):
        head = fit_adapted_head(features[rows], grades[rows], rows // 2, target, 0.9)
        sensitivities.append(head.predict_batch(features[2000:])["refer"][grades[2000:] > 0].mean())
    assert np.mean(sensitivities) == pytest.approx(0.9, abs=0.025)
    scales = np.sqrt(np.r_[0.5, np.full(29, 3 / 29)])
    inputs = (features[rows] - head.state["centre"]) / head.state["spread"] * scales
    ridge = Ridge(1).fit(inputs, grades[rows] * 5 / 3)
    assert head.state["weights"] == pytest.approx(ridge.coef_ * scales, abs=1e-3)


def test_grade_without_labels_can_still_be_predicted():
    grades = np.arange(60) % 4
    features = grades[:, None] + np.random.default_rng(0).normal(0, 0.2, (60, 3))
    head = fit_adapted_head(features, grades, np.arange(60), TARGETS["grade"], 0.9)
    assert list(head.predict_batch(np.array([[0.0] * 3, [5.0] * 3]))["predicted"]) == [0, 4]


def test_adapt_reads_named_columns_and_leaves_the_old_directory(site, tmp_path, capsys):
    table = pd.read_csv(site / "photos.csv").head(24).set_axis(["Shot", "Reader 1", "MRN"], axis=1)
    labels = write_labels(table, tmp_path, sep=";")
    before = read_all_files(site / "model")
    assert run_adapt(site, labels, tmp_path / "new", model="model") == 1
    assert "--columns" in capsys.readouterr().err
    options = ["--columns", "image=Shot", "grade=Reader 1"]
    assert run_adapt(site, labels, tmp_path / "new", *options, model="model") == 0
    assert "24 photographs of 12 patients" in capsys.readouterr().out
    card = (tmp_path / "new/README.md").read_text()
    assert "no label 36" in card
    assert card.count("Adapted on") == 1
    assert read_all_files(site / "model") == before


def test_adapt_takes_a_custom_target_and_escapes_its_classes(site, tmp_path):
    directory = shutil.copytree(site / "original", tmp_path / "custom")
    changes = {"column": "DME", "values": (("no",), ("yes",)), "class_of_grade": (0, 1)}
    changes |= {"classes": ("dry", "<b>wet"), "disease": "oedema"}
    target = read_metadata(directory).target.model_copy(update=changes)
    model = Model(rewrite_metadata(directory, target=target, may_clear_unfamiliar=True))
    table = pd.read_csv(site / "photos.csv").head(24)
    table["DME"] = table.pop("grade").map({0: "No", 4: "Yes"})
    adapt_model(model, site / "photos", write_labels(table, tmp_path), tmp_path / "new")
    assert "dry 12, &lt;b&gt;wet 12" in (tmp_path / "new/README.md").read_text()
    content = json.loads((tmp_path / "new/model.json").read_text())
    assert (content["target"]["column"], content["may_clear_unfamiliar"]) == ("DME", False)


@pytest.mark.parametrize(
    ("edit_table", "message"),
    [
        (lambda table: table.head(16), "10 labelled photographs with referable DR"),
        (lambda table: table.assign(grade=[0, 4, 4, 0, 4, 0, 0, 4] * 5), "better than chance"),
        (lambda table: table.assign(grade=4 - table["grade"]), "may be reversed"),
    ],
)
def test_adapt_rejects_unusable_labels(site, tmp_path, capsys, edit_table, message):
    labels = write_labels(edit_table(pd.read_csv(site / "photos.csv")), tmp_path)
    assert run_adapt(site, labels, tmp_path / "new") == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("output", ["original", "original/inner", "photos", "photos.csv"])
def test_adapt_writes_only_to_a_new_directory(site, output):
    before = read_all_files(site)
    assert run_adapt(site, site / "photos.csv", site / output) == 1
    assert read_all_files(site) == before


def test_adapt_asks_about_a_scale_of_0_to_2(site, tmp_path, capsys):
    table = pd.read_csv(site / "photos.csv")
    table["grade"] = table["grade"] // 2
    table.loc[0, "grade"] = 1
    assert run_adapt(site, write_labels(table, tmp_path), tmp_path / "new") == 1
    assert "--scale" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("values", "options"),
    [
        ({0: 0, 4: 1}, []),
        ({0: "no", 4: "yes"}, []),
        ({0: "fine", 4: "send"}, ["--value-map", "grade:fine=0", "grade:send=4"]),
    ],
)
def test_adapt_reads_two_classes(site, tmp_path, capsys, values, options):
    table = pd.read_csv(site / "photos.csv").head(24)
    labels = write_labels(table.assign(grade=table["grade"].map(values)), tmp_path)
    assert run_adapt(site, labels, tmp_path / "new", *options) == 0
    assert "Not referable 12, Referable 12" in capsys.readouterr().out


def test_adapt_reads_a_table_without_a_header(site, tmp_path, capsys):
    labels = write_labels(pd.read_csv(site / "photos.csv").head(24), tmp_path, header=False)
    options = ["--no-header", "--columns", "image=1", "grade=2", "patient=3"]
    assert run_adapt(site, labels, tmp_path / "new", *options) == 0
    assert "24 photographs of 12 patients" in capsys.readouterr().out
