"""The manifest step: one table of the usable images, and one of all the others."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from fundusflow.common.errors import UserError, format_first_items
from fundusflow.datasets.columns import (
    DECLARED,
    FROM_DICOM,
    LINKED_PATIENT,
    NO_PATIENTS,
    PATIENT_SOURCE,
    UNLABELLED_REASONS,
    UNLISTED_REASONS,
    find_column,
)
from fundusflow.datasets.groups import compute_photograph_keys, merge_groups, normalise_patient_ids
from fundusflow.datasets.source import hash_labels
from fundusflow.images.quality import Quality, find_quality_fault
from fundusflow.images.shard_archives import read_crop_records
from fundusflow.tables.csv_files import read_table, write_table
from fundusflow.tables.values import normalise_value

COLUMNS = ["image_id", "path", "grade", "patient", "eye", "split", "sha256", "group"]
MEASURES = ["width", "height", "brightness"]
QUALITY = [f"quality_{name}" for name in Quality._fields]
FAULT = "quality_fault"

_MAX_DICOM_FILES_PER_PATIENT = 30
_MIN_SHARED_EYES = 5
_MIN_SHARE_OF_PATIENTS = 0.2


def build_manifest(
    name: str,
    listing: Path,
    crops: list[Path],
    pairs: Path,
    max_unreadable: float,
    manifest: Path,
    excluded: Path,
    duplicates: Path,
    expected: str | None = None,
    label_columns: Sequence[str] = (),
) -> None:
    """Write the usable images with their groups, the exclusions, and the duplicates.

    `expected` is the listing's hash at planning. `label_columns` are the headers that studies
    learn, which the table of duplicates compares.
    """
    if expected and expected != hash_labels(listing.read_bytes().decode(), with_checksums=True):
        raise UserError(f"{listing} is out of date. Run again with --forcerun {listing}")
    records = read_crop_records(crops)
    measures = pd.DataFrame({key: records[key] for key in MEASURES}, records["sha256"].astype(str))
    measures[QUALITY] = records["quality"].round(3)
    measures[FAULT] = [
        find_quality_fault(Quality(*row)) or "" for row in records["quality"].tolist()
    ]

    def look_up_text(field: str, checksums: "pd.Series[str]") -> "pd.Series[str]":
        texts = pd.Series(records[field], measures.index).str.decode("utf-8", "replace")
        return checksums.map(texts).fillna("").astype(str)

    table = read_table(listing)
    table = table[~table["reason"].isin(UNLISTED_REASONS)]
    table["grade"] = table["grade"].astype("Int64").where(table["grade"] >= 0)
    table["reason"] = _fill_empty(table["reason"], look_up_text("problem", table["sha256"]))
    labels = [find_column(header, table.columns) for header in label_columns]
    _check_losses(name, table, max_unreadable, labels)
    internal_columns = [NO_PATIENTS, LINKED_PATIENT]
    excluded_rows = table[table["reason"] != ""].drop(
        columns=["sha256", PATIENT_SOURCE, *internal_columns], errors="ignore"
    )
    write_table(_order_columns(excluded_rows, ["image_id", "path", "reason", "grade"]), excluded)

    images = table[table["reason"] == ""].drop(columns="reason").join(measures, on="sha256")
    images["brightness"] = images["brightness"].astype(float).round(2)
    images["eye"] = _fill_empty(images["eye"], look_up_text("eye", images["sha256"]))
    dicom_ids = _select_dicom_ids(name, images, look_up_text("patient", images["sha256"]))
    if (is_from_dicom := (images["patient"] == "") & (dicom_ids != "")).any():
        images["patient"] = _fill_empty(images["patient"], dicom_ids)
        images[PATIENT_SOURCE] = images.get(PATIENT_SOURCE, "")
        images.loc[is_from_dicom, PATIENT_SOURCE] = FROM_DICOM
    patient_keys = [normalise_patient_ids(images["patient"]), normalise_patient_ids(dicom_ids)]
    if LINKED_PATIENT in images:
        patient_keys.append(images[LINKED_PATIENT])
    photographs = compute_photograph_keys(images["sha256"], read_table(pairs))
    _check_shared_eyes(name, images, merge_groups(images["image_id"], *patient_keys), photographs)
    images["group"] = merge_groups(images["image_id"], photographs, *patient_keys)
    images = images.drop(columns=internal_columns, errors="ignore")
    write_table(_build_duplicate_table(images, photographs, labels), duplicates)
    write_table(_order_columns(images, [*COLUMNS, *measures.columns]), manifest)


def _fill_empty(values: "pd.Series[str]", fallback: "pd.Series[str]") -> "pd.Series[str]":
    return values.where(values != "", fallback)


def _order_columns(table: pd.DataFrame, first_columns: list[str]) -> pd.DataFrame:
    return table[list(dict.fromkeys([*first_columns, *table.columns]))]


def _select_dicom_ids(name: str, images: pd.DataFrame, ids: "pd.Series[str]") -> "pd.Series[str]":
    """Return DICOM's patient ids, unless an anonymiser has given one id to many people."""
    counts = ids[ids != ""].value_counts()
    no_ids = pd.Series("", ids.index, str)
    if NO_PATIENTS in images or len(counts) < 2:
        return no_ids
    if counts.iloc[0] <= max(_MAX_DICOM_FILES_PER_PATIENT, counts.sum() / 4):
        return ids
    if (images["patient"] != "").all():
        return no_ids
    raise UserError(
        f"datasets.{name}: {counts.iloc[0]:,} DICOM files have the PatientID '{counts.index[0]}',"
        " too many for one person. Give the patients with `columns` or `name_pattern`, or set"
        " `no_patients: true`."
    )


def _check_shared_eyes(
    name: str, images: pd.DataFrame, patients: list[str], photographs: list[str]
) -> None:
    """If one eye's vessels often occur under two patients, the ids are not those of people."""
    if PATIENT_SOURCE not in images:
        return
    rows = images.assign(person=patients, photograph=photographs)
    rows = rows[~rows[PATIENT_SOURCE].isin(["", DECLARED])]
    # The same file under two ids is a copying error, which says nothing about the ids.
    rows = rows.drop_duplicates("sha256")
    shared = rows[rows.groupby("photograph")["person"].transform("nunique") > 1]
    eye_count, patient_count = shared["photograph"].nunique(), rows["person"].nunique()
    share = shared["person"].nunique() / max(patient_count, 1)
    if eye_count < _MIN_SHARED_EYES or share < _MIN_SHARE_OF_PATIENTS:
        return
    example = shared[shared["photograph"] == shared["photograph"].iloc[0]].drop_duplicates("person")
    examples = " and ".join(example["image_id"][:2] + " (" + example["patient"][:2] + ")")
    raise UserError(
        f"datasets.{name}: the vessels of {eye_count:,} eyes each occur under two or more patients,"
        f" as in {examples}. The patient ids ({example[PATIENT_SOURCE].iloc[0]}) therefore seem to"
        " name visits or images, and not people. Declare the real patient with"
        ' `columns: {patient: HEADER}` or `name_pattern: "{patient}_*"`, which also confirms ids'
        " that are right. If the patients are not known, set `no_patients: true`."
    )


def _check_losses(name: str, table: pd.DataFrame, max_unreadable: float, labels: list[str]) -> None:
    """Every labelled image that cannot be used counts, whatever the cause."""
    labelled = table[~table["reason"].str.match(UNLABELLED_REASONS)]
    lost = labelled[labelled["reason"] != ""]
    if len(lost) == len(labelled) and lost["reason"].str.match("no retina").all():
        raise UserError(f"datasets.{name}: no image shows a retina. Check `path`.")
    if len(lost) <= max_unreadable * len(labelled) and len(lost) < len(labelled):
        return
    causes = lost["reason"].str.replace(":.*", "", regex=True).value_counts()
    column = labels[0] if labels else "grade"
    totals = labelled[column].value_counts().to_dict()
    by_class = [
        f"{column} {value}: {count:,} of {totals[value]:,}"
        for value, count in lost[column].value_counts().sort_index().items()
    ]
    examples = (lost["image_id"] + " (" + lost["reason"] + ")").tolist()
    raise UserError(
        f"datasets.{name}: {len(lost):,} of {len(labelled):,} labelled images cannot be used"
        f" ({', '.join(f'{count:,} {cause}' for cause, count in causes.items())}), which is more"
        f" than `max_unreadable` ({max_unreadable:.0%}). By class:"
        f" {format_first_items(by_class, 10)}. Examples: {format_first_items(examples, 3)}. Check"
        " `path` and the files, or raise `max_unreadable` to go on without them."
    )


def _build_duplicate_table(
    images: pd.DataFrame, photographs: list[str], labels: list[str]
) -> pd.DataFrame:
    """Set each later copy of a photograph beside the first, with the labels of both."""
    labels = [column for column in dict.fromkeys(labels) if column not in ("grade", "split")]
    rows = images[["image_id", "grade", "split", "sha256", *labels]].set_axis(photographs)
    is_copy = rows.index.duplicated()
    pairs = rows[~is_copy].join(rows[is_copy].add_suffix("_duplicate"), how="inner")
    pairs = pairs.reset_index(drop=True)
    is_same_file = pairs["sha256"] == pairs["sha256_duplicate"]
    pairs["kind"] = is_same_file.map({True: "identical", False: "near-identical"})
    is_different = pairs["grade"].fillna(-1) != pairs["grade_duplicate"].fillna(-1)
    columns = ["image_id", "image_id_duplicate", "kind", "grade", "grade_duplicate"]
    columns += ["grades_differ", "split", "split_duplicate"]
    for column in labels:
        first, second = pairs[column], pairs[f"{column}_duplicate"]
        is_different |= first.map(normalise_value) != second.map(normalise_value)
        columns += [column, f"{column}_duplicate"]
    pairs["grades_differ"] = is_different.map({True: "yes", False: "no"})
    return pairs[columns]
