"""The predictions step: every model's rows in one table, with thresholds and ensembles."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from fundusflow.common.files import check_unchanged
from fundusflow.fitting.ensembles import Ensembles, combine_predictions
from fundusflow.fitting.head import build_referral_columns
from fundusflow.fitting.imported import read_imported_predictions
from fundusflow.fitting.predictions import HELD_OUT, build_prediction_rows
from fundusflow.scoring.targets import Target
from fundusflow.scoring.thresholds import ThresholdAim, choose_threshold
from fundusflow.splits.settings import FINAL
from fundusflow.tables.csv_files import read_table, write_table

_SORT_COLUMNS = ["model", "fold", "image_id"]


def collect_predictions(
    scores: dict[str, list[Path]],
    other_scores: dict[str, list[Path]],
    imported: dict[str, Path],
    checksums: dict[str, str],
    splits: Path,
    cohort: Path,
    ensembles: Ensembles,
    target: Target,
    threshold_aim: ThresholdAim,
    predictions: Path,
    protocols: Path,
    source_models: dict[str, str | None] | None = None,
) -> dict[str, object]:
    """Write the predictions that are ranked to `predictions`, and all others to `protocols`.

    The others are those from `other_scores`, which have other splits than the study's, and the
    final fold's on an official test split.
    """

    def read_predictions(paths: Iterable[Path]) -> pd.DataFrame:
        return add_ensembles(_apply_thresholds(paths, target, threshold_aim), ensembles, target)

    own_rows = read_predictions(path for paths in scores.values() for path in paths)
    is_final = own_rows["fold"] == FINAL
    unranked_tables = [own_rows[is_final].assign(fold=0, protocol="official")]
    for protocol, paths in sorted(other_scores.items()):
        unranked_tables.append(read_predictions(paths).assign(protocol=protocol))
    write_table(pd.concat(unranked_tables), protocols)

    ranked_tables, unknown_images = [own_rows[~is_final]], {}
    for name, path in imported.items():
        check_unchanged(path, checksums[name])
        tested = read_table(splits).query("role == 'test'")
        source_model = source_models[name] if source_models else None
        rows, unknown_images[name] = read_imported_predictions(
            name, path, tested, read_table(cohort), target, source_model
        )
        ranked_tables.append(rows)
    write_table(pd.concat(ranked_tables).sort_values(_SORT_COLUMNS, kind="stable"), predictions)
    return {"imported": checksums, "unknown_images": unknown_images}


def add_ensembles(table: pd.DataFrame, ensembles: Ensembles, target: Target) -> pd.DataFrame:
    """Return `table` with the rows of each ensemble whose members are all in it."""
    table = table.sort_values(_SORT_COLUMNS, kind="stable")
    ensemble_tables = []
    for name, (method, member_names) in ensembles.items():
        members = [table[table["model"] == member] for member in member_names]
        if all(len(rows) for rows in members):
            columns = [{key: rows[key].to_numpy() for key in rows.columns} for rows in members]
            combined = combine_predictions(columns, method, len(target.classes))
            ensemble_tables.append(build_prediction_rows(name, members[0], combined))
    return pd.concat([table, *ensemble_tables]).sort_values(_SORT_COLUMNS, kind="stable")


def _apply_thresholds(paths: Iterable[Path], target: Target, aim: ThresholdAim) -> pd.DataFrame:
    """Decide each fold's test rows at a threshold from that fold's held-out training rows."""
    tables = []
    for _, rows in pd.concat(map(read_table, paths)).groupby(["model", "fold"]):
        is_held_out = rows["image_id"] == HELD_OUT
        held_out, tested = rows[is_held_out], rows[~is_held_out]
        threshold = choose_threshold(
            held_out["score"].to_numpy(), held_out["truth"].to_numpy(), target, aim
        )
        tables.append(
            tested.assign(**build_referral_columns(tested["score"].to_numpy() - threshold))
        )
    return pd.concat(tables)
