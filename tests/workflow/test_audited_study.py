"""`verify` and `export` on one study whose files and report are full of identifiers."""

import base64
import re
import shutil
import zipfile

import pandas as pd
import pytest

from fundusflow.audit.checksums import check_study_files
from fundusflow.audit.findings import Findings
from fundusflow.audit.folds import find_fold_problems
from fundusflow.audit.originals import check_originals
from fundusflow.audit.printed_tables import check_printed_tables
from fundusflow.audit.recomputation import check_statistics
from fundusflow.cli.main import main
from fundusflow.common.files import compute_sha256
from fundusflow.evaluation.study_tables import TABLES
from fundusflow.provenance.record import read_provenance
from helpers import run_snakemake, write_clinic_dataset, write_photograph

IDENTIFIER = re.compile(r"secret\d|mrn\d|surname\d|1950-|stray9|absent9", re.IGNORECASE)
STUDY = "results/studies/s"


@pytest.fixture(scope="module")
def finished_project(tmp_path_factory):
    project = tmp_path_factory.mktemp("audited")
    write_clinic_dataset(project / "photos", 24)
    labels = pd.read_csv(project / "photos/labels.csv")
    patient_numbers = labels.index // 2
    labels["remarks"] = [
        f"Surname{number}, born 1950-01-{number + 1}" for number in patient_numbers
    ]
    labels["age"] = 30 + patient_numbers
    labels.loc[len(labels)] = ["absent991", 0, "MRN991", "left", "", "Surname991", 40]
    labels.to_csv(project / "grades.csv", index=False)
    (project / "photos/labels.csv").unlink()
    write_photograph(project / "photos/stray992.jpg", seed=992)
    external = write_clinic_dataset(project / "other", 4, first_seed=500)
    shutil.copy(project / "photos/secret005left.jpg", project / "other/secret000left.jpg")
    dataset_settings = {
        "format": "table",
        "path": "photos",
        "labels": "grades.csv",
        "show_images": True,
    }
    study = {
        "dataset": "d",
        "external": ["e"],
        "split": {"folds": 2, "test_fraction": 0.2},
        "preprocess": "crop",
        "augment": "none",
        "backbones": [{"name": "pixels", "size": 8}],
        "classifiers": ["logistic", "knn"],
        "reference": "pixels+knn",
        "test_model": "pixels+logistic",
        "subgroups": [{"age": [42]}],
    }
    datasets = {"d": dataset_settings | {"site": "north"}, "e": external | {"site": "south"}}
    run_snakemake(project, {"datasets": datasets, "studies": {"s": study}})
    return project


@pytest.fixture
def project(finished_project, tmp_path):
    return shutil.copytree(finished_project, tmp_path / "project")


@pytest.fixture(scope="module")
def archive(finished_project, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "study.zip"
    (finished_project / STUDY / "my notes.csv").write_text("MRN003")
    assert main(["export", str(finished_project / STUDY), "-o", str(path)]) == 0
    return path


@pytest.fixture
def extracted(archive, tmp_path):
    with zipfile.ZipFile(archive) as members:
        members.extractall(tmp_path / "extracted")
    return tmp_path / "extracted"


def replace_text(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


def alter_number(text, last=True):
    """Change the first digit of one number that stands alone, or add a row if there is none."""
    matches = list(re.finditer(r"(?<=[, >])\d(?=[\d.%]*[, \n<])", text))
    if not matches:
        return text + "1\n"
    start = matches[-1 if last else 0].start()
    return f"{text[:start]}{(int(text[start]) + 1) % 10}{text[start + 1 :]}"


def forge_checksums(study_directory):
    provenance = read_provenance(study_directory)
    files = {
        provenance.study_prefix + name: compute_sha256(study_directory / name)
        for name in provenance.study_files
    }
    provenance.model_copy(update={"files": files}).write(study_directory / "provenance.json")


def run_check(check, study_directory, **options):
    findings = Findings()
    check(study_directory, read_provenance(study_directory), findings, **options)
    return findings


def check_data(project, **roots):
    return run_check(check_originals, project / STUDY, roots=roots, check_images=True)


def list_named_files(findings, study_directory):
    return {
        problem.removeprefix(f"{study_directory}/").partition(": ")[0]
        for problem in findings.problems
    }


def read_with_embedded_files(data):
    text = data.decode()  # Raises for a binary file, such as a photograph.
    pattern = r"data:([\w/+]+);base64,([\w+/=]+)"
    for media_type, encoded in re.findall(pattern, text):
        assert media_type == "image/svg+xml"
        text += read_with_embedded_files(base64.b64decode(encoded))
    return re.sub(pattern, "", text)


def test_provenance_records_the_release_and_the_machine(finished_project):
    provenance = read_provenance(finished_project / STUDY)
    assert provenance.format == 3
    assert {"version", "commit"} <= provenance.code.keys()
    (machine,) = provenance.machines
    assert machine["python"].startswith("3.")
    assert machine["processor"]
    report = (finished_project / STUDY / "report.html").read_text()
    assert "2 distinct models have been scored on these patients" in report


def test_export_has_no_identifier_photograph_or_outside_link(finished_project, archive):
    original = (finished_project / STUDY / "report.html").read_text()
    assert IDENTIFIER.search(original)
    assert "image/jpeg" in original
    with zipfile.ZipFile(archive) as members:
        texts = {name: read_with_embedded_files(members.read(name)) for name in members.namelist()}
    assert {*TABLES, "dag.dot", "methods.md", "held_out_predictions.csv"} <= texts.keys()
    for name, text in texts.items():
        assert not IDENTIFIER.search(name + text), name
        assert str(finished_project) not in text, name
        assert "[removed]" not in text, name
    page = texts["report.html"].partition("</html>")[0]
    for target in re.findall(r'(?:href|src)="([^"]+)"', page):
        assert target in (*texts, "data:,") or f'id="{target[1:]}"' in page
    for section_id in ("the-answer", "leaderboard", "held-out-test-set", "methods", "jobs"):
        assert f'<section id="{section_id}"' in page


def test_key_restores_the_predictions(finished_project, archive, extracted):
    key = pd.read_csv(archive.with_name("study.private-key.csv")).set_index("pseudonym")
    exported = pd.read_csv(extracted / "predictions.csv")
    pd.testing.assert_frame_equal(
        exported.assign(image_id=exported["image_id"].map(key["original"])),
        pd.read_csv(finished_project / STUDY / "predictions.csv"),
    )


def test_export_verifies_elsewhere_and_matches_its_study(
    finished_project, archive, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert main(["verify", str(archive)]) == 0
    recomputed, _, rest = capsys.readouterr().out.partition("Checksummed only:")
    assert all(name in recomputed for name in TABLES)
    assert "predictions.csv" in rest
    assert main(["diff", str(archive), str(finished_project / "results/history/s/0001")]) == 0
    assert "B matches A" in capsys.readouterr().out


def test_export_keeps_an_existing_key_and_rejects_an_altered_study(project, archive, capsys):
    assert main(["export", str(project / STUDY), "-o", str(archive)]) == 1
    assert "--overwrite" in capsys.readouterr().err
    replace_text(project / STUDY / "report.html", "0.", "1.")
    assert main(["export", str(project / STUDY), "-o", str(project / "new.zip")]) == 1
    assert "report.html: altered" in capsys.readouterr().err
    assert not list(project.glob("*new*"))


def test_forged_table_and_checksum_fail_verify(extracted, capsys):
    path = extracted / "tables/leaderboard.tex"
    path.write_text(alter_number(path.read_text()))
    forge_checksums(extracted)
    assert main(["verify", str(extracted)]) == 1
    assert "leaderboard.tex: does not follow" in capsys.readouterr().err


def test_every_altered_table_of_statistics_is_reported(project):
    for name in TABLES:
        path = project / STUDY / name
        path.write_text(alter_number(path.read_text()))
    findings = run_check(check_statistics, project / STUDY)
    assert list_named_files(findings, project / STUDY) == set(TABLES)


def test_every_altered_table_of_results_is_reported(extracted):
    descriptive_tables = re.compile(r"[de]-.*|cost|checklist.*|flow.*")
    paths = [p for p in extracted.glob("tables/*") if not descriptive_tables.fullmatch(p.stem)]
    for path in paths:
        path.write_text(alter_number(path.read_text()))
    page = extracted / "report.html"
    page.write_text(re.sub(r"<dd>\d", "<dd>12", page.read_text(), count=1))
    head, marker, tail = page.read_text().partition('data-name="leaderboard"')
    page.write_text(head + marker + alter_number(tail, last=False))
    findings = run_check(check_printed_tables, extracted)
    expected = {f"tables/{path.name}" for path in paths} | {"report.html"}
    assert list_named_files(findings, extracted) == expected
    assert sum("report.html" in problem for problem in findings.problems) == 2


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("splits.csv", ",train,", ",test,", "is on both sides"),
        ("predictions.csv", "left,0,", "left,1,", "predictions.csv: majority does not answer"),
        ("external.csv", "right,0,", "right,1,", "external.csv: pixels+knn does not answer"),
        ("cohort.csv", "south/mrn001", None, "is also in the training data"),
    ],
)
def test_leaks_and_wrong_labels_are_reported(project, name, old, new, message):
    assert not list(find_fold_problems(project / STUDY))
    if new is None:  # An external image gets the patient of a training image.
        new = pd.read_csv(project / STUDY / name)["patient"][0]
    replace_text(project / STUDY / name, old, new)
    assert message in " ".join(find_fold_problems(project / STUDY))


@pytest.mark.parametrize("name", ["report.html", "model/README.md"])
def test_file_that_differs_from_its_checksum_is_reported(project, name):
    replace_text(project / STUDY / name, "0.", "1.")
    findings = run_check(check_study_files, project / STUDY)
    assert findings.problems == [f"{project / STUDY / name}: altered since it was made"]


def test_edited_provenance_fails(project, capsys):
    replace_text(project / STUDY / "provenance.json", '"alpha": 0.05', '"alpha": 0.5')
    assert main(["verify", str(project)]) == 1
    assert "provenance.json: altered" in capsys.readouterr().err


def test_label_table_is_found_when_only_the_photographs_have_moved(project):
    moved = project / "archive/2020"
    moved.parent.mkdir()
    (project / "photos").rename(moved)
    assert check_data(project).not_checked == ["the photographs of d (give --data d=PATH)"]
    assert check_data(project, d=moved) == Findings()
    replace_text(project / "grades.csv", "secret000left,0", "secret000left,1")
    (problem,) = check_data(project, d=moved).problems
    assert "grades.csv: its labels were altered" in problem


def test_appended_rows_pass_and_altered_or_removed_rows_fail(project):
    with (project / "grades.csv").open("a") as file:
        file.write("stray992,2,MRN992,left,,,50\n")
    findings = check_data(project)
    assert not findings.problems
    assert "has 1 appended row" in findings.notes[0]
    labels = pd.read_csv(project / "grades.csv")
    labels.loc[0, "grade"] = 1
    labels.drop(index=2).to_csv(project / "grades.csv", index=False)
    changed, removed = check_data(project).problems
    assert changed.endswith("1 row(s) changed (secret000left)")
    assert removed.endswith("1 row(s) removed (secret001left)")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--data", "typo=photos"], "unknown dataset 'typo'"),
        (["--data", "photos"], "name the dataset"),
        (["--data", "d=nowhere"], "does not exist"),
        (["photos"], "holds no study"),
        (["empty"], "holds no study"),
    ],
)
def test_verify_fails_when_it_would_check_nothing(project, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(project)
    (project / "empty/results/studies").mkdir(parents=True)
    assert main(["verify", *arguments]) == 1
    assert message in capsys.readouterr().err
