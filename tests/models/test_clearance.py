"""The rules that stop a low score from clearing an eye."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fundusflow.cli.main import main
from fundusflow.model_directory.metadata import Validation
from fundusflow.model_directory.ood_detection import Appearance
from fundusflow.models import Grade, Model, StatusKind
from helpers import draw_test_eye
from model_fixtures import rewrite_metadata


def replace_detector(model, **changes):
    model.rules = replace(model.rules, detector=replace(model.rules.detector, **changes))


def test_model_decides_only_for_its_training_camera(site):
    model = Model(site / "model")
    familiar = list(model.predict(site / "next"))
    assert sum(grade.refer is not None for grade in familiar) >= 17
    assert sum(grade.refer is (int(grade.path[-9]) % 2 == 1) for grade in familiar) >= 14
    for path in (site / "other").iterdir():
        grade = model.predict_image(path)
        assert grade.refer or (grade.refer, grade.outcome.kind) == (None, StatusKind.UNFAMILIAR)
        assert None not in (grade.score, grade.label)


def test_atypical_photograph_is_not_cleared_even_within_the_unfamiliar_limit(site, cleared_path):
    model = Model(site / "model")
    replace_detector(model, clearing_limit=0, limit=np.inf)
    grade = model.predict_image(cleared_path)
    assert (grade.outcome.kind, grade.refer) == (StatusKind.UNFAMILIAR, None)


def test_batch_never_clears_a_photograph_that_is_not_cleared_alone(site):
    model = Model(site / "model")
    generator = np.random.default_rng(0)
    paths = [*map(str, (site / "next").iterdir()), *map(str, (site / "other").iterdir())]
    cleared_alone = {path for path in paths if model.predict_image(path).refer is False}
    assert cleared_alone
    for batch_size in (8, 16, 30):
        grades = model.predict(generator.choice(sorted(paths), batch_size, replace=False))
        assert {grade.path for grade in grades if grade.refer is False} <= cleared_alone


def test_batch_can_be_unfamiliar_although_no_photograph_is(site):
    model = Model(site / "model")
    replace_detector(model, clearing_limit=np.inf, limit=np.inf)
    statuses = {grade.status for grade in model.predict(site / "other")}
    assert statuses == {"unfamiliar: its batch is unlike the model's photographs"}
    assert {grade.status for grade in model.predict(site / "next")} == {"ok"}


def test_model_validated_on_other_cameras_may_clear_there(site, model_copy):
    model = Model(rewrite_metadata(model_copy, may_clear_unfamiliar=True))
    grades = list(model.predict(site / "other"))
    assert all(grade.is_unfamiliar and grade.status == "ok" for grade in grades)
    assert any(grade.refer is False for grade in grades)


@pytest.mark.parametrize("tint", [(1, 1, 1), (1, 0.8, 0.5)])
def test_colour_model_never_clears_greyscale(model_copy, cleared_path, tint):
    model = Model(rewrite_metadata(model_copy, may_clear_unfamiliar=True))
    green = np.asarray(Image.open(cleared_path))[..., 1:2]
    grade = model.predict_image((green * tint).astype(np.uint8))
    assert grade.status.startswith("unfamiliar: greyscale")
    assert grade.refer is not False


@pytest.mark.parametrize(
    ("validation", "reason"),
    [
        (Validation(auc=0.49, positive_count=90, negative_count=90), "no better than chance"),
        (Validation(auc=0.9, positive_count=2, negative_count=3), "too small"),
        (Validation(auc=0.62, positive_count=900, negative_count=900), "tested poorly"),
        (None, "no test result"),
    ],
)
def test_model_without_a_good_test_result_clears_nobody(
    model_copy, cleared_path, capsys, validation, reason
):
    rewrite_metadata(model_copy, validation=validation)
    assert main(["predict", str(model_copy), cleared_path]) == 0
    output = capsys.readouterr()
    assert "unvalidated: " in output.out
    assert "0 cleared" in output.err
    assert reason in output.err


def test_untested_precision_does_not_clear_near_the_threshold(site):
    rules = Model(site / "model").rules
    appearance = Appearance(
        rules.detector.references[0] @ np.linalg.inv(rules.detector.whitening), False
    )
    near, far = (Grade(path="a", refer=False, margin=margin) for margin in (-0.05, -0.2))
    assert rules.check_photograph(near, appearance).refer is False
    rules = replace(rules, precision_mismatch="it ran in fp32")
    assert rules.check_photograph(near, appearance).outcome.kind is StatusKind.BORDERLINE
    assert rules.check_photograph(near, appearance).refer is None
    assert rules.check_photograph(far, appearance).refer is False


def test_ungradable_photograph_is_not_cleared_and_has_no_class(site):
    grade = Model(site / "original").predict_image(draw_test_eye(0, 4).pixels // 6)
    assert (grade.status, grade.label) == ("ungradable: too dark", None)
    assert grade.refer is not False


def test_summary_suggests_adapt_for_a_new_camera(site, capsys, cleared_path):
    assert main(["predict", str(site / "model"), str(site / "other")]) == 0
    assert "fundusflow adapt" in capsys.readouterr().err.splitlines()[-1]
    assert main(["predict", str(site / "model"), str(Path(cleared_path).parent)]) == 0
    assert "fundusflow adapt" not in capsys.readouterr().err
