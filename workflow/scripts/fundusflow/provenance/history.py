"""The history step: keep each run of a study, and count the models scored on its patients.

A run is kept in results/history/STUDY/NUMBER/. No rule declares that directory as an output,
because Snakemake deletes a job's outputs before it runs the job again.
"""

import hashlib
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from fundusflow.common.errors import UserError
from fundusflow.common.files import compute_sha256, read_json, write_atomically, write_json
from fundusflow.provenance.collect import collect_provenance
from fundusflow.provenance.record import FILE_NAME, Provenance, read_provenance
from fundusflow.provenance.scored_sets import HELD_OUT_TEST, read_scored_sets
from fundusflow.scoring.baselines import BASELINES
from fundusflow.tables.csv_files import read_table, write_table

HISTORY_DIRECTORY = "history"
_MODELS_FILE = "models.json"
_SCORED_IMAGES_FILE = "scored_images.csv"


@dataclass(frozen=True)
class ScoredModels:
    """How many models have been scored on the patients of one set of test images."""

    model_count: int
    """The distinct models of every run in the results directory, the current run included."""
    current_model_count: int
    """The distinct models of the current run."""
    run_count: int
    """The runs that scored a model on any of these patients, the current run included."""


@dataclass(frozen=True)
class _ScoredModel:
    predictions_sha256: str
    model_id: str
    """The `predictions_sha256` of the first run that scored this model."""


@dataclass(frozen=True)
class _Run:
    directory: Path
    provenance: Provenance
    models: dict[str, dict[str, _ScoredModel]]
    """By the name of the set of test images, and then by the name of the model."""


def record_run(
    study: str,
    settings: dict[str, Any],
    leaderboard: Path,
    predictions: Path,
    protocols: Path,
    splits: Path,
    cohort: Path,
    scored_models: Path,
    external: Path | None = None,
    held_out_predictions: Path | None = None,
    held_out_cohort: Path | None = None,
) -> None:
    """Add this run to the history unless it equals the last one, and write `scored_models`."""
    optional_tables = [external, held_out_predictions, held_out_cohort]
    tables = [leaderboard, predictions, protocols, splits, cohort, *filter(None, optional_tables)]
    results_directory = leaderboard.parents[2]
    provenance = collect_provenance(study, settings, final_outputs=tables)
    run_directory = add_run(results_directory / HISTORY_DIRECTORY, provenance, tables)
    counts = count_scored_models(run_directory)
    rows = [{"evaluation_set": name, **asdict(count)} for name, count in counts.items()]
    write_table(pd.DataFrame(rows), scored_models)


def read_scored_models(path: Path) -> dict[str, ScoredModels]:
    """Read scored_models.csv. The keys are those of `read_scored_sets`."""
    table = read_table(path, text=("evaluation_set",)).set_index("evaluation_set").astype(int)
    return {
        str(name): ScoredModels(
            model_count=int(row["model_count"]),
            current_model_count=int(row["current_model_count"]),
            run_count=int(row["run_count"]),
        )
        for name, row in table.iterrows()
    }


def list_run_directories(study_history: Path) -> list[Path]:
    """List the runs in results/history/STUDY, from the first to the last."""
    directories = [path for path in study_history.glob("*") if path.name.isdecimal()]
    return sorted(directories, key=lambda path: int(path.name))


def add_run(history_directory: Path, provenance: Provenance, tables: list[Path]) -> Path:
    """Copy `tables` to a new run unless the last run equals it, and return the run's directory."""
    study_history = history_directory / provenance.study
    earlier_runs = [_read_run(directory) for directory in list_run_directories(study_history)]
    checksums = {path.name: compute_sha256(path) for path in tables}
    last_run = earlier_runs[-1] if earlier_runs else None
    has_same_method = last_run is not None and _has_same_method(last_run.provenance, provenance)
    last_checksums = last_run.provenance.study_files if last_run else {}
    if last_run and has_same_method and checksums.items() <= last_checksums.items():
        return last_run.directory

    # After a change of the data alone, each name still stands for the model that it stood for.
    is_refit = has_same_method and checksums["cohort.csv"] != last_checksums["cohort.csv"]
    number = int(last_run.directory.name) + 1 if last_run else 1
    run_directory = study_history / f"{number:04}"
    with write_atomically(run_directory) as temporary_directory:
        temporary_directory.mkdir()
        for path in tables:
            shutil.copyfile(path, temporary_directory / path.name)
        scored_sets = read_scored_sets(temporary_directory)
        models = _identify_models(scored_sets, earlier_runs, is_refit)
        write_json(temporary_directory / _MODELS_FILE, models)
        write_table(_list_scored_images(scored_sets), temporary_directory / _SCORED_IMAGES_FILE)
        for name in (_MODELS_FILE, _SCORED_IMAGES_FILE):
            checksums[name] = compute_sha256(temporary_directory / name)
        files = {provenance.study_prefix + name: sha256 for name, sha256 in checksums.items()}
        provenance.model_copy(update={"files": files}).write(temporary_directory / FILE_NAME)
    return run_directory


def count_scored_models(run_directory: Path) -> dict[str, ScoredModels]:
    """Count the models that any run of any study scored on the patients of this run's sets."""
    current_run = _read_run(run_directory)
    current_patients = _read_patient_keys(run_directory)
    if current_run.provenance.settings["study"].get("split", {}).get("test_fraction"):
        # Removing `test_model` from the config must not hide that the set was tested before.
        for directory in reversed(list_run_directories(run_directory.parent)):
            if held_out_patients := _read_patient_keys(directory).get(HELD_OUT_TEST):
                current_patients[HELD_OUT_TEST] = held_out_patients
                break
    model_ids: dict[str, set[str]] = {name: set() for name in current_patients}
    run_directories: dict[str, set[Path]] = {name: set() for name in current_patients}
    for study_history in run_directory.parents[1].glob("[!.]*"):
        for run in map(_read_run, list_run_directories(study_history)):
            for other_set, other_patients in _read_patient_keys(run.directory).items():
                for name, patients in current_patients.items():
                    if not patients.isdisjoint(other_patients):
                        model_ids[name] |= _get_model_ids(run, other_set)
                        run_directories[name].add(run.directory)
    return {
        name: ScoredModels(
            model_count=len(model_ids[name]),
            current_model_count=len(_get_model_ids(current_run, name)),
            run_count=len(run_directories[name]),
        )
        for name in current_patients
    }


def _read_run(directory: Path) -> _Run:
    """Read a run. Skipping a damaged one would make the count too low, so that is an error."""
    try:
        provenance = read_provenance(directory)
        for name in (_MODELS_FILE, _SCORED_IMAGES_FILE):
            path = directory / name
            if not path.is_file() or compute_sha256(path) != provenance.study_files.get(name):
                raise UserError(f"{path}: missing or altered")
    except UserError as error:
        raise UserError(
            f"The history is damaged ({error}). Restore {directory} from a backup, or delete it;"
            " its models are then no longer counted."
        ) from None
    models = {}
    for set_name, by_name in read_json(directory / _MODELS_FILE).items():
        models[set_name] = {name: _ScoredModel(**fields) for name, fields in by_name.items()}
    return _Run(directory, provenance, models)


def _has_same_method(first: Provenance, second: Provenance) -> bool:
    """Return whether two runs have the same settings, code, packages and weights."""
    return (
        first.settings == second.settings
        and first.code["sha256"] == second.code["sha256"]
        and first.packages == second.packages
        and first.weights == second.weights
    )


def _identify_models(
    scored_sets: dict[str, pd.DataFrame], earlier_runs: list[_Run], is_refit: bool
) -> dict[str, dict[str, dict[str, str]]]:
    """Return the content of models.json. Models with equal predictions get the same id."""
    ids_by_hash = {}
    for run in earlier_runs:
        for earlier_models in run.models.values():
            for earlier_model in earlier_models.values():
                ids_by_hash[earlier_model.predictions_sha256] = earlier_model.model_id
    content: dict[str, dict[str, dict[str, str]]] = {}
    for set_name, predictions in scored_sets.items():
        # On the held-out test set, every refit and every new threshold is another attempt.
        is_held_out = set_name == HELD_OUT_TEST
        refitted = earlier_runs[-1].models.get(set_name, {}) if is_refit and not is_held_out else {}
        content[set_name] = {}
        for name, rows in predictions.groupby("model"):
            if name not in BASELINES:
                sha256 = _hash_predictions(rows, with_threshold=is_held_out)
                new_id = refitted[str(name)].model_id if name in refitted else sha256
                model = _ScoredModel(sha256, model_id=ids_by_hash.get(sha256, new_id))
                content[set_name][str(name)] = asdict(model)
    return content


def _hash_predictions(rows: pd.DataFrame, with_threshold: bool) -> str:
    """Hash one model's predictions, independently of its name and of the images' names."""
    columns = ["score", "predicted"]
    if with_threshold or rows["score"].isna().all():  # An imported model may only give decisions.
        columns.append("refer")
    ordered = rows.sort_values(["sha256", "fold"])
    values = ordered[columns].astype(float).round(9).fillna(-1).to_numpy()
    return hashlib.sha256("".join(ordered["sha256"]).encode() + values.tobytes()).hexdigest()


def _list_scored_images(scored_sets: dict[str, pd.DataFrame]) -> pd.DataFrame:
    tables = [
        predictions[["sha256", "patient"]].drop_duplicates().assign(evaluation_set=name)
        for name, predictions in scored_sets.items()
    ]
    return pd.concat(tables)


def _read_patient_keys(run_directory: Path) -> dict[str, set[str]]:
    """Return the patient ids and the photographs' checksums of each set of test images."""
    images = read_table(run_directory / _SCORED_IMAGES_FILE)
    return {
        str(name): {*rows["sha256"], *rows["patient"]} - {""}
        for name, rows in images.groupby("evaluation_set")
    }


def _get_model_ids(run: _Run, set_name: str) -> set[str]:
    return {model.model_id for model in run.models.get(set_name, {}).values()}
