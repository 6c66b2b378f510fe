"""The model step: copy the final fit of a study's winner into a model directory."""

import math
import shutil
from pathlib import Path
from typing import Any

import pandas as pd

from fundusflow.classifiers.spec import get_classifier_spec
from fundusflow.common.files import compute_sha256, read_json
from fundusflow.evaluation.ranking import get_winner
from fundusflow.evaluation.table_files import read_statistics_table
from fundusflow.evaluation.training_overlap import read_excluded_image_ids
from fundusflow.fitting.ensembles import Ensembles
from fundusflow.fitting.head import Head, read_head_kind
from fundusflow.images.settings import Cropping
from fundusflow.model_directory.card import (
    StudySummary,
    describe_unstorable_winner,
    format_model_card,
)
from fundusflow.model_directory.markdown import format_code
from fundusflow.model_directory.metadata import (
    CARD_FILE,
    OOD_DETECTOR_FILE,
    Member,
    ModelInput,
    Validation,
    write_metadata,
)
from fundusflow.networks.feature_files import TRUNK
from fundusflow.scoring.targets import Target
from fundusflow.scoring.thresholds import ThresholdAim
from fundusflow.scoring.wording import get_referral_auc_name
from fundusflow.tables.csv_files import read_table


def assemble_model(
    study: str,
    splits: Path,
    cohort: Path,
    leaderboard: Path,
    estimates: Path,
    heads: dict[str, Path],
    trunks: dict[str, list[Path | None]],
    fingerprint: Path,
    inputs: dict[str, list[dict[str, Any]]],
    ensembles: Ensembles,
    target: Target,
    threshold_aim: ThresholdAim,
    cropping: Cropping,
    formats: dict[str, str],
    model_directory: Path,
    details: dict[str, Path] | None = None,
    training: dict[str, dict[str, Any]] | None = None,
    seen: Path | None = None,
    training_overlap: Path | None = None,
) -> dict[str, str | None]:
    """Write the best storable model to `model_directory`, and return its name and the winner's.

    An imported model, and a classifier that could only be pickled, are not storable. `details`
    and `training` hold the hyperparameters of classifiers and of trained networks.
    """
    ranking = read_statistics_table(leaderboard)
    winner = get_winner(ranking)
    storable_models = _find_storable_models(heads, ensembles)
    shipped = next((name for name in ranking["model"] if name in storable_models), None)
    model_directory.mkdir()
    if shipped is None:
        reason = describe_unstorable_winner(format_code(winner))
        (model_directory / CARD_FILE).write_text(f"# No model\n\n{reason}\n", "utf-8")
        return {"winner": winner, "shipped": None}

    ensemble_method, member_names = ensembles.get(shipped, (None, [shipped]))
    members, member_heads, hyperparameters = [], [], {}
    for index, name in enumerate(member_names):
        head = Head.load_fitted(heads[name]).with_threshold(target, threshold_aim)
        head_file = f"head-{index}.safetensors"
        head.save(model_directory / head_file)
        model_inputs = [
            _copy_input(settings, trunk, model_directory)
            for settings, trunk in zip(inputs[name], trunks[name], strict=True)
        ]
        members.append(Member(name=name, inputs=model_inputs, kind=head.kind, head=head_file))
        member_heads.append(head)
        hyperparameters[name] = dict((training or {}).get(name, {}))
        if details and name in details:
            hyperparameters[name] |= _read_hyperparameters(details[name])
    shutil.copyfile(fingerprint, model_directory / OOD_DETECTOR_FILE)

    folds, images = read_table(splits), read_table(cohort)
    is_single_split = folds["fold"].nunique() == 1
    training_folds = folds[folds["role"] == "train"] if is_single_split else folds
    test_rows = images[images["image_id"].isin(folds.loc[folds["role"] == "test", "image_id"])]
    excluded_ids = read_excluded_image_ids(seen, training_overlap) if training_overlap else set()
    is_excluded = test_rows["image_id"].isin(excluded_ids)
    auc = ranking.set_index("model")[get_referral_auc_name(target)][shipped]
    metadata = write_metadata(
        model_directory,
        name=shipped,
        target=target,
        cropping=cropping,
        members=members,
        ensemble=ensemble_method,
        sensitivity=threshold_aim.sensitivity,
        validation=build_validation(auc, test_rows[~is_excluded], target),
    )
    summary = StudySummary(
        name=study,
        winner=winner,
        dataset_formats=formats,
        training_rows=images[images["image_id"].isin(training_folds["image_id"])],
        is_single_split=is_single_split,
        leaderboard=ranking,
        estimates=read_statistics_table(estimates),
        excluded_image_count=int(is_excluded.sum()),
        threshold_aim=threshold_aim,
        hyperparameters=hyperparameters,
    )
    (model_directory / CARD_FILE).write_text(
        format_model_card(metadata, member_heads, summary), "utf-8"
    )
    return {"winner": winner, "shipped": shipped}


def build_validation(auc: float, test_rows: pd.DataFrame, target: Target) -> Validation | None:
    """Pair `auc` with the number of groups in `test_rows`. Return None if it is undefined."""
    is_positive = test_rows["truth"] >= target.first_referred
    if math.isnan(auc) or is_positive.all() or not is_positive.any():
        return None
    return Validation(
        auc=auc,
        positive_count=test_rows.loc[is_positive, "group"].nunique(),
        negative_count=test_rows.loc[~is_positive, "group"].nunique(),
    )


def _find_storable_models(heads: dict[str, Path], ensembles: Ensembles) -> set[str]:
    single_models = {
        name
        for name, path in heads.items()
        if get_classifier_spec(read_head_kind(path)).is_portable
    }
    return single_models | {
        name for name, (_, members) in ensembles.items() if single_models.issuperset(members)
    }


def _copy_input(settings: dict[str, Any], trunk: Path | None, directory: Path) -> ModelInput:
    """Copy an input's backbone under a name from its checksum, so that members share the file."""
    if trunk is None:
        return ModelInput.model_validate(settings | {"trunk": None, "precision": "fp32"})
    source = trunk / TRUNK if trunk.is_dir() else trunk
    file_name = f"trunk-{compute_sha256(source)[:8]}.onnx"
    shutil.copyfile(source, directory / file_name)
    return ModelInput.model_validate(settings | {"trunk": file_name})


def _read_hyperparameters(details: Path) -> dict[str, Any]:
    """Read the values of the stored fit, which is the first fold in the file."""
    stored_fold = next(iter(read_json(details).values()))
    return dict(stored_fold.get("hyperparameters") or stored_fold["chosen"])
