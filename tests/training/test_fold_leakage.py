"""The trainer, and what no kind of model may learn from its test fold."""

import hashlib
import zipfile
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import torch

from fundusflow.common.errors import UserError
from fundusflow.fitting.ensembles import combine_predictions
from fundusflow.fitting.folds import fit_folds
from fundusflow.fitting.head import Head
from fundusflow.fitting.settings import Classifier, FitSettings
from fundusflow.fuzzy.rulebook import DEFAULT_FILE
from fundusflow.images.codec import encode_jpeg
from fundusflow.images.crop import resize_image
from fundusflow.images.settings import Augment
from fundusflow.images.views import create_view
from fundusflow.networks.feature_files import read_features, write_features
from fundusflow.networks.settings import Network
from fundusflow.scoring.metrics import compute_auc
from fundusflow.scoring.targets import TARGETS
from fundusflow.splits.build import build_splits
from fundusflow.splits.folds import assign_equal_folds
from fundusflow.splits.settings import Split
from fundusflow.tables.csv_files import read_table, write_table
from fundusflow.training import trainer
from fundusflow.training.batches import augment_batch
from fundusflow.training.fold import train_fold
from fundusflow.training.settings import Finetuning, Training
from helpers import draw_test_eye

PATIENTS, SIDE = 400, 16
AUGMENT = Augment(shift=0.02, jitter=0.02)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Patients who are easy to recognise, with grades drawn at random: only a leak can score."""
    directory = tmp_path_factory.mktemp("random")
    generator = np.random.default_rng(0)
    patterns = (
        generator.integers(0, 255, (PATIENTS, 4, 4, 3)).repeat(4, 1).repeat(4, 2).repeat(3, 0)
    )
    images = (patterns + generator.normal(0, 4, patterns.shape)).clip(0, 255).astype(np.uint8)
    checksums = [hashlib.sha256(image.tobytes()).hexdigest() for image in images]
    with zipfile.ZipFile(directory / "pack.zip", "w") as pack:
        for checksum, image in zip(checksums, images, strict=True):
            pack.writestr(f"{checksum}.jpg", encode_jpeg(image))
    for view in (0, 1):
        views = [
            create_view(i, c, view, AUGMENT)[::4, ::4].ravel()
            for i, c in zip(images, checksums, strict=True)
        ]
        write_features(directory / f"{view}.npz", checksums, np.array(views) / 255)
    grade = generator.choice([0, 0, 1, 2, 4], PATIENTS).repeat(3)
    rows = pd.DataFrame({"image_id": checksums, "sha256": checksums, "grade": grade, "view": 0})
    rows = rows.assign(
        truth=(grade >= 2).astype(int),
        group=np.arange(len(rows)) // 3,
        bright=images.mean((1, 2, 3)),
    )
    return directory, rows


def assign_fold(rows, fold=0, by="group"):
    is_test = assign_equal_folds(rows[by].to_numpy(), rows["truth"].to_numpy(), 2, 0) == fold
    return rows.assign(fold=fold, role=np.where(is_test, "test", "train"))


@dataclass
class FitOutputs:
    predictions: pd.DataFrame
    head: Head
    history: pd.DataFrame | None = None


def read_outputs(output_directory):
    scores = read_table(output_directory / "scores.csv").query("image_id != ''")
    return scores, Head.load_fitted(output_directory / "head")


def fit_classifier(directory, rows, output_directory, name, **classifier):
    if name == "fuzzy":
        classifier["params"] = {
            "rules": DEFAULT_FILE.read_text(),
            "tune": True,
            "learn_rules": True,
        }
    classifier = Classifier(name=name, **classifier)
    fitting = FitSettings(model=name, classifier=classifier, target="referable", views=1, seed=0)
    output_directory.mkdir(exist_ok=True)
    write_table(rows, output_directory / "folds.csv")
    features = [[[directory / f"{view}.npz"]] for view in (0, 1)]
    outputs = (output_directory / name for name in ("scores.csv", "head", "details"))
    fit_folds(output_directory / "folds.csv", fitting, features, {}, *outputs, 1)
    return FitOutputs(*read_outputs(output_directory))


def train_network(directory, rows, output_directory, **training):
    job = Finetuning(
        model="net",
        network=Network(architecture="small_cnn", size=SIDE),
        pooling=["flatten"],
        training=Training(**{"epochs": 4, "learning_rate": 3e-3, "dropout": 0.1, **training}),
        augment=AUGMENT,
        target="referable",
        seed=0,
        precision="fp32",
    )
    output_directory.mkdir(exist_ok=True)
    # With a second fold, this one is not exported.
    write_table(pd.concat([rows, rows.head(1).assign(fold=9)]), output_directory / "folds.csv")
    train_fold(
        folds=output_directory / "folds.csv",
        fold=str(rows["fold"].iloc[0]),
        job=job,
        images=[directory / "pack.zip"],
        weights=None,
        device="cpu",
        scores=output_directory / "scores.csv",
        history=output_directory / "history.csv",
        embeddings=output_directory / "embeddings.npz",
        head=output_directory / "head",
        network=output_directory / "network",
        threads=1,
        gpu_allotted=False,
    )
    return FitOutputs(
        *read_outputs(output_directory),
        read_table(output_directory / "history.csv", text=("model",)),
    )


def compute_fold_auc(predictions):
    return compute_auc(predictions["truth"].to_numpy() == 1, np.asarray(predictions["score"]))[0]


def test_random_labels_score_at_chance_unless_folds_leak_patients(data, tmp_path):
    directory, rows = data

    def compute_mean_aucs(by):
        aucs = []
        for fold in (0, 1):
            table = assign_fold(rows, fold, by)
            tested = {
                name: fit_classifier(directory, table, tmp_path / name, name).predictions
                for name in ("svm", "knn", "fuzzy")
            }
            tested["network"] = train_network(
                directory, table, tmp_path / f"{by}{fold}", epochs=12, keep="last"
            ).predictions
            answers = [{name: t[name].to_numpy() for name in t} for t in tested.values()]
            tested["ensemble"] = tested["svm"].assign(
                score=combine_predictions(answers, "average", 2)["score"]
            )
            aucs.append(
                {name: compute_fold_auc(predictions) for name, predictions in tested.items()}
            )
        return pd.DataFrame(aucs).mean()

    assert compute_mean_aucs("group").max() < 0.57
    assert compute_mean_aucs("image_id").drop("fuzzy").min() > 0.57


@pytest.mark.parametrize(
    ("split", "fraction"),
    [({"folds": 2, "repeats": 2}, 1), ({"by": "site"}, 1), ({"folds": 3}, 0.5), ({"folds": 3}, 1)],
)
def test_random_labels_stay_at_chance_in_every_design_with_tuning(data, tmp_path, split, fraction):
    """Each patient's images are spread over two of the three sites."""
    directory, rows = data
    cohort = rows.assign(role="train", site=(rows["group"] + (rows.index % 3 == 0)) % 3)
    write_table(cohort, tmp_path / "cohort.csv")
    target, folds = TARGETS["referable"], tmp_path / "all.csv"
    build_splits(tmp_path / "cohort.csv", target, Split(**split), folds, fraction=fraction)
    tested = fit_classifier(
        directory, read_table(folds), tmp_path, "knn", tune={"n_neighbors": [1, 5]}
    )
    assert 0.43 < compute_fold_auc(tested.predictions) < 0.57


def test_no_test_patient_and_no_view_of_a_test_image_is_trained_on(data, tmp_path):
    directory, rows = data
    table = assign_fold(rows)
    seen = fit_classifier(
        directory, table, tmp_path, "knn"
    ).head.state  # Its state is its training part.
    test, train = (table[table["role"] == role] for role in ("test", "train"))
    views = [read_features([directory / f"{view}.npz"]) for view in (0, 1)]
    trained = {row.tobytes() for row in seen["features"]}
    assert not trained & {view[key].tobytes() for view in views for key in test["sha256"]}
    assert trained & {views[1][key].tobytes() for key in train["sha256"]}
    assert not set(test["group"]) & set(train["group"])
    assert len(set(np.bincount(seen["truth"]))) == 1


@pytest.mark.parametrize("name", ["svm", "ordinal", "fuzzy", "network"])
def test_test_fold_has_no_effect_on_the_fit(data, tmp_path, name):
    directory, rows = data
    table = assign_fold(rows.head(300))
    is_test = table["role"] == "test"
    altered = table.assign(
        truth=table["truth"].mask(is_test, 1), grade=table["grade"].mask(is_test, 4)
    )
    altered = altered.drop(table.index[is_test][::2])
    first, second = (
        train_network(directory, variant, tmp_path / str(len(variant))).head
        if name == "network"
        else fit_classifier(directory, variant, tmp_path / name, name).head
        for variant in (table, altered)
    )
    np.testing.assert_equal(first.state, second.state)


@pytest.mark.parametrize("loss", ["cross_entropy", "binary_cross_entropy", "regression"])
def test_every_loss_learns_a_real_signal(data, tmp_path, loss):
    directory, rows = data
    truth = (rows["bright"] > rows["bright"].median()).astype(int)
    table = assign_fold(rows.assign(truth=truth, grade=4 * truth))
    # The last epoch: twenty validation patients can favour the first, which has learnt nothing.
    settings = {"epochs": 10, "batch_size": 8, "learning_rate": 1e-3, "keep": "last"}
    predictions = train_network(
        directory, table, tmp_path, loss=loss, schedule="cosine", **settings
    ).predictions
    assert compute_fold_auc(predictions) > 0.8
    assert (predictions["predicted"] == predictions["truth"]).mean() > 0.7


def test_resumed_fold_equals_an_uninterrupted_fold(data, tmp_path, monkeypatch):
    directory = data[0]
    table = assign_fold(data[1].head(300))
    settings = {"epochs": 7, "schedule": "plateau", "balance": "oversample"}
    uninterrupted = train_network(directory, table, tmp_path / "a", **settings)
    train_epoch, epochs = trainer.Trainer.train_epoch, []

    def interrupt_once(self, rows, epoch, checkpoint):
        epochs.append(epoch)
        if epochs == [1, 2, 3, 4]:
            raise KeyboardInterrupt
        return train_epoch(self, rows, epoch, checkpoint)

    monkeypatch.setattr(trainer, "MIN_CHECKPOINT_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(trainer, "MAX_CHECKPOINT_TIME_FRACTION", float("inf"))
    monkeypatch.setattr(trainer.Trainer, "train_epoch", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        train_network(directory, table, tmp_path / "b", **settings)
    resumed = train_network(directory, table, tmp_path / "b", **settings)
    assert epochs == [1, 2, 3, 4, 4, 5, 6, 7]
    pd.testing.assert_frame_equal(resumed.predictions, uninterrupted.predictions, check_exact=True)
    pd.testing.assert_frame_equal(resumed.history, uninterrupted.history, check_exact=True)


def test_training_stops_when_validation_stalls(data, tmp_path):
    history = train_network(
        data[0], assign_fold(data[1]), tmp_path / "c", epochs=50, patience=2
    ).history
    assert len(history) == history["validation_loss"].argmin() + 3


def test_divergence_error_suggests_a_fix(data, tmp_path):
    with pytest.raises(UserError, match=r"diverged in epoch.*learning_rate"):
        train_network(
            data[0], assign_fold(data[1]), tmp_path / "c", optimizer="sgd", learning_rate=1e12
        )


def test_batch_augmentation_matches_stored_views():
    image = resize_image(draw_test_eye().pixels, 64, 64)
    augment = Augment(rotation=(10, 40), shift=0.1, scale=(1, 1.2), flip=True, jitter=0.1)
    altered = augment_batch(torch.tensor(image[None]), augment, np.random.default_rng([0, 1]))
    assert np.abs(altered[0].numpy() - create_view(image, "0" * 64, 1, augment)).mean() < 0.5
