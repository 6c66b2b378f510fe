"""What reports say in the designs and outcomes that the toy studies lack, on made-up features."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, roc_auc_score

from fundusflow.common.files import compute_sha256
from fundusflow.config.analysis import build_analysis_settings
from fundusflow.config.models import list_models
from fundusflow.config.papers import build_paper_comparison
from fundusflow.config.study import Study
from fundusflow.config.summary import dump_without_paths
from fundusflow.datasets.source import Request, Source
from fundusflow.evaluation.study_analysis import AnalysisInputs
from fundusflow.evaluation.study_tables import SETTINGS_FILE, TABLES, write_statistics
from fundusflow.fitting.baselines import fit_baselines
from fundusflow.fitting.collect import collect_predictions
from fundusflow.fitting.external import score_external
from fundusflow.fitting.folds import fit_folds
from fundusflow.fitting.settings import FitSettings
from fundusflow.images.settings import Cropping
from fundusflow.model_directory.assembly import assemble_model
from fundusflow.model_directory.ood_detection import write_ood_detector
from fundusflow.networks.feature_files import write_features
from fundusflow.report import theme
from fundusflow.report.audit_page import write_audit
from fundusflow.report.files import StudyFiles
from fundusflow.report.page import Panel
from fundusflow.report.study_page import write_report
from fundusflow.splits.build import build_splits
from fundusflow.splits.cohort import build_cohort
from fundusflow.splits.publish import publish_splits
from fundusflow.tables.csv_files import write_table
from helpers import run_dataset_steps, write_clinic_dataset, write_file, write_photograph
from report_checks import assert_summary_matches_predictions, extract_page_text, parse_flow_table

MODEL = "pixels+logistic"
OEDEMA = {"column": "oedema", "classes": {"dry": 0, "wet": 1}}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Of 60 files, ten are copies, and some cannot be used."""
    directory = tmp_path_factory.mktemp("report")
    photos = directory / "photos"
    write_clinic_dataset(photos, 24)
    rows = [(photos / "labels.csv").read_text(), "gone,0,A,left,x\n", "broken,0,B,left,x\n"]
    for index in range(10):
        shutil.copy(photos / f"secret{index:03}left.jpg", photos / f"copy{index}.jpg")
        rows.append(f"copy{index},0,MRN{index:03},left,x\n")
    write_file(photos / "labels.csv", "".join(rows))
    write_file(photos / "broken.jpg", b"no image")
    write_photograph(photos / "stray.jpg", seed=99)
    images, *_ = run_dataset_steps(photos, directory, format="table", max_unreadable=0.1)
    return directory, images


@pytest.fixture(autouse=True)
def skip_rendering(monkeypatch):
    monkeypatch.setattr(theme, "_render_panel", lambda name, _: Panel(name, b"", lambda path: None))


def describe_dataset(name):
    return {"name": name, "format": "table", "credit": None, "show_images": True}


def build_report(data, out, sets, signal, **settings):
    """Run the steps from manifests to the report. `signal` gives an image's one feature."""
    directory, images = data
    study = Study(dataset="own", backbones=["pixels"], classifiers=["logistic"], **settings)
    target, crops = study.target, {name: [directory / "part-0.zip"] for name in sets}
    manifests = {name: out / f"{name}-manifest.csv" for name in sets}
    sites = dict.fromkeys(sets, "")
    for name, rows in sets.items():
        write_table(rows, manifests[name])
    write_features(features := out / "features.npz", images["sha256"], signal[:, None])
    names = "pooled dropped folds scores baselines splits cohort left_out predictions protocols"
    f = {name: out / f"{name}.csv" for name in names.split()}
    head, details = out / "head", out / "details.json"
    outside = {name: manifests[name] for name in study.external}
    external, pairs = (out / "external.csv", directory / "pairs.csv") if outside else (None, None)
    referral = {"ensembles": {}, "target": target, "threshold_aim": study.threshold_aim}

    def get_paths(names):
        return [f[name] for name in names.split()]

    build_cohort(
        {"own": manifests["own"]}, sites, None, target, False, *get_paths("pooled dropped")
    )
    build_splits(f["pooled"], target, study.split, f["folds"], study.split.file)
    published = get_paths("splits cohort left_out")
    publish_splits(*get_paths("folds pooled dropped"), outside, pairs, sites, target, *published)
    fit_baselines(f["pooled"], f["folds"], target, f["baselines"], out / "baseline_metrics.csv")
    fitting = FitSettings(model=MODEL, classifier="logistic", target=target, views=0, seed=0)
    fit_folds(f["folds"], fitting, [[[features]]], {}, f["scores"], head, details, 1)
    imported = {name: entry.file for name, entry in study.imported.items()}
    checksums = {name: compute_sha256(path) for name, path in imported.items()}
    scores = {"": get_paths("scores baselines")}
    tables = {name: f[name] for name in ("splits", "cohort", "predictions", "protocols")}
    collect_predictions(scores, {}, imported, checksums, **tables, **referral)
    if external:
        score_external(
            f["cohort"], {MODEL: head}, {MODEL: [[features]]}, external=external, **referral
        )
    statistics = {name.partition(".")[0]: out / name for name in (*TABLES, SETTINGS_FILE)}
    analysis_settings = build_analysis_settings(study, list_models(study))
    write_statistics(AnalysisInputs.from_directory(out), analysis_settings, statistics)
    write_ood_detector(f["folds"], crops["own"], out / "fingerprint")
    assemble_model(
        "s",
        *get_paths("splits cohort"),
        leaderboard=statistics["leaderboard"],
        estimates=statistics["estimates"],
        heads={MODEL: head},
        trunks={MODEL: [None]},
        fingerprint=out / "fingerprint",
        inputs={MODEL: [{"preprocess": "none", "size": 8, "pooling": ["flatten"]}]},
        cropping=Cropping(),
        formats={"own": "table"},
        model_directory=out / "model",
        **referral,
    )
    none = write_file(out / "none.csv", "image_id,path,reason\n")
    given = f | dict.fromkeys(("excluded", "duplicates"), dict.fromkeys(sets, none))
    given |= {"statistics": list(statistics.values()), "model": out / "model", "crops": crops}
    given |= {"manifests": manifests, "scores": {}, "details": {MODEL: details}}
    given |= {"histories": [], "detector_images": []}
    counts = "evaluation_set,model_count,current_model_count,run_count\nstudy,1,1,1\n"
    given["scored_models"] = write_file(out / "scored_models.csv", counts)
    inputs = StudyFiles(**{name: given.get(name) for name in StudyFiles.model_fields})
    outputs = [out / name for name in ("report.html", "dag.dot", "figures", "tables")]
    outputs += [out / name for name in ("methods.md", "references.bib", "misclassifications.html")]
    shown = Study.model_validate(dump_without_paths(study))
    write_report(
        "s",
        shown,
        build_paper_comparison(study),
        {name: describe_dataset(name) for name in sets},
        {},
        inputs,
        [],
        *outputs,
    )
    assert_summary_matches_predictions(out, study.model_dump())
    assert not re.search(r"\bnan\b", extract_page_text(out / "report.html"))
    return out / "report.html", (out / "model/README.md").read_text()


def select_originals(data):
    return data[1][data[1]["image_id"].str.startswith("secret")]


def draw_signal(data, strength):
    noise = np.random.default_rng(0).normal(size=len(data[1]))
    return strength * (data[1]["grade"] >= 2).to_numpy() + noise


def test_performance_drop_on_an_external_set_is_reported_as_poor(data, tmp_path):
    images = select_originals(data).assign(camera=list("aaaabbbb") * 6)
    sets = {"own": images.iloc[:32], "far": images.iloc[30:]}
    signal = np.where(
        data[1].index.isin(images.index[32:]), 9 + draw_signal(data, 0), draw_signal(data, 9)
    )
    page, card = build_report(
        data, tmp_path, sets, signal, split={"by": "camera"}, external=["far"]
    )
    answer = extract_page_text(page, "the-answer")
    methods = extract_page_text(page, "methods")
    assert "This is a poor result" not in answer
    assert re.search(
        r"external dataset far \(16 photographs\), the result is poor: it refers most", answer
    )
    assert re.search(r"On its weakest camera, [ab] \(16 photographs\)", answer)
    assert "**External: `far` gave a poor result**" in card
    assert "leaving out each camera in turn (2 folds)." in methods
    assert "on far, without the images there that overlap our data (2)" in methods
    assert "We left out" not in methods
    assert "same patient in the training data -2 Tested 16" in extract_page_text(page, "data-far")


def test_report_makes_no_patient_level_claim_without_patient_ids(data, tmp_path):
    images = select_originals(data).assign(patient="", group=lambda rows: rows["image_id"])
    page, card = build_report(
        data, tmp_path, {"own": images}, draw_signal(data, 2), split={"holdout": 0.4}
    )
    assert "No patient is known for 48 of the 48" in extract_page_text(page, "the-answer")
    assert not re.search(r"patients|No patient,|folds?\b", extract_page_text(page, "methods"))
    assert re.search(r"\d+ have no patient id", card)


def test_baseline_that_outranks_every_model_does_not_win(data, tmp_path):
    images = select_originals(data).assign(width=lambda rows: 200 + 100 * (rows["grade"] >= 2))
    page, card = build_report(
        data, tmp_path, {"own": images}, draw_signal(data, 0), split={"folds": 4}
    )
    assert pd.read_csv(tmp_path / "leaderboard.csv")["model"][0] == "shortcut"
    answer = extract_page_text(page, "the-answer")
    assert f"The only model is {MODEL}." in answer
    assert "This is a poor result" in answer
    assert "ranks above every model" in answer
    assert "confounder: the image size alone predicts referable DR with an AUC of 1.000" in answer
    assert "None of its values occurs both with and without the disease" in answer
    assert f"{MODEL} winner" in extract_page_text(page, "leaderboard")
    assert re.search("It won the study.* ranks above it: .*shortcut", card)


def test_imported_score_may_win_a_study_that_has_no_grades(data, tmp_path):
    images = select_originals(data)
    is_wet = (images["grade"] >= 2).astype(int)
    write_table(images[["image_id"]].assign(score=50 * is_wet - 7), tmp_path / "theirs.csv")
    images = images.assign(oedema=is_wet.astype(str).mask(images.index == images.index[0], ""))
    sets = {"own": images.iloc[:36].assign(grade=-1), "far": images.iloc[36:].assign(grade=-1)}
    listed = images.iloc[:32].assign(role=["train"] * 18 + ["test"] * 14)
    write_table(listed[["image_id", "role"]], split := tmp_path / "split.csv")
    settings = {"target": OEDEMA, "split": {"file": split}, "external": ["far"]}
    settings |= {"imported": {"theirs": tmp_path / "theirs.csv"}}
    ranking = {"metric": "auc", "borda": ["auc"]}
    page, card = build_report(
        data, tmp_path, sets, draw_signal(data, 0.5), ranking=ranking, **settings
    )
    answer = extract_page_text(page, "the-answer")
    assert "The winner is theirs." in answer
    assert "It gives a score alone" in answer
    assert f"far (12 photographs), the result of {MODEL} is" in answer
    assert f"The model folder holds {MODEL}" in answer
    assert "stratified" not in extract_page_text(page, "methods")
    assert not re.search(
        r"\bDR\b|[Gg]rades?\b|trials|Beside the paper",
        extract_page_text(page) + card.replace("grades.csv", ""),
    )
    assert "dry 17 wet 18 No label 1" in extract_page_text(page, "data-own")


def test_audit_counts_are_consistent_and_cover_all_exclusions_and_duplicates(data, tmp_path):
    directory, images = data
    study = Study(dataset="own", backbones=["pixels"], classifiers=["svm"], split={"holdout": 0.3})
    pooled, dropped, folds, scores = (tmp_path / f"{name}.csv" for name in "abcd")
    write_table(
        images.assign(grade=images["grade"].mask(images.index == 12)),
        manifest := tmp_path / "m.csv",
    )
    build_cohort({"own": manifest}, {"own": ""}, None, study.target, False, pooled, dropped)
    build_splits(pooled, study.target, study.split, folds)
    metrics = tmp_path / "baseline_metrics.csv"
    fit_baselines(pooled, folds, study.target, scores, metrics)
    shortcut_rows = pd.read_csv(scores).query("model == 'shortcut'")
    assert pd.read_csv(metrics, index_col="model").loc["shortcut"].to_dict() == pytest.approx(
        {
            "accuracy": accuracy_score(shortcut_rows["truth"], shortcut_rows["predicted"]),
            "auc": roc_auc_score(shortcut_rows["truth"], shortcut_rows["score"]),
        },
        abs=1e-4,
    )
    request = Request(
        dataset={"format": "table", "path": "photos"}, label_columns=(), needs_grades=True
    )
    record = Source(request=request, root="photos", label_files={}, labels="")
    page = tmp_path / "audit.html"
    write_audit(
        about=describe_dataset("own"),
        manifest=manifest,
        excluded=directory / "excluded.csv",
        duplicates=directory / "duplicates.csv",
        source_record=write_file(tmp_path / "source.json", record.model_dump_json()),
        crops=[directory / "part-0.zip"],
        pooled={"s": pooled},
        pooled_left_out={"s": dropped},
        folds={"s": folds},
        baselines={"s": metrics},
        targets={"s": study.target},
        page=page,
    )
    flow = parse_flow_table(page)["Study s"]
    assert flow["Files found"] == len(list(directory.glob("photos/*.jpg"))) == 60
    assert (flow["Labels with no file"], flow["Usable"], flow["Left out: ungradable"]) == (
        1,
        58,
        -1,
    )
    assert flow["Tested"] == sum(pd.read_csv(folds)["role"] == "test")
    words = extract_page_text(page)
    for name in ("gone missing", "broken unreadable", "stray no label", images["image_id"][12]):
        assert name in words
    assert [words.count(f"copy{index} (No DR), secret{index:03}left") for index in range(10)] == [
        2
    ] * 10
    assert "Labels differ within 5 of them" in words
