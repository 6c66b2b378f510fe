import shutil
from pathlib import Path

import pytest

from fundusflow.cli.main import main
from fundusflow.common.files import write_json
from fundusflow.jobs.job_records import collect_lineage, write_job_record
from helpers import write_file

FITS = "results/fits/d-1/folds-1"


def record_job(output, inputs=()):
    path = write_file(Path(output), "content")
    write_job_record({"rule": "test"}, [path], collect_lineage(map(Path, inputs)))
    return path


@pytest.fixture(autouse=True)
def _enter_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_file(Path("results/datasets/d/excluded.csv"), "")


def run_clean(*arguments):
    return main(["clean", str(Path.cwd()), *arguments])


def test_only_unused_outputs_of_recorded_jobs_are_deleted():
    used = record_job(f"{FITS}/svm-1/scores.csv")
    record_job("results/studies/s/predictions.csv", [used])
    unused = record_job(f"{FITS}/knn-1/scores.csv")
    backup = shutil.copytree(unused.parent, Path(FITS, "knn-1 backup"))
    own_files = [
        write_file(Path("results", name), "mine")
        for name in ("images/figure.png", "weights/mine.pt", "jobs/submit.sh", "jobs/a/b.json")
    ]
    own_files += [write_file(unused.with_name("notes.txt"), "mine"), *backup.rglob("*.*")]
    assert run_clean() == 0
    assert unused.exists()
    assert run_clean("--yes") == 0
    assert [path.name for path in unused.parent.iterdir()] == ["notes.txt"]
    assert all(path.exists() for path in [used, *own_files])


def test_unfinished_training_keeps_its_checkpoint_finished_folds_and_inputs():
    folds = record_job("results/splits/d-1/folds-1/folds.csv")
    images = record_job("results/images/d/crops-1/part-1.zip")
    finished_fold = record_job(f"{FITS}/net-1/fold-0/scores.csv", [folds, images])
    checkpoint = write_file(Path(FITS, "net-1/fold-1/checkpoint.pt"), "weights")
    other_split = record_job("results/fits/d-1/folds-2/net-1/fold-0/scores.csv")
    assert run_clean("--yes") == 0
    assert all(path.exists() for path in (folds, images, finished_fold, checkpoint))
    assert not other_split.parents[2].exists()


def test_records_of_release_0_2_0_never_delete_a_published_file():
    shared = write_file(Path("results/features/old.npz"), "features")
    published = write_file(Path("results/studies/s/report.html"), "report")
    outputs = {str(path): "checksum" for path in (shared, published)}
    write_json(Path("results/jobs/features/net/old.receipt.json"), {"outputs": outputs})
    assert run_clean("--yes") == 0
    assert published.exists()
    assert not shared.exists()
    assert not Path("results/jobs").exists()
