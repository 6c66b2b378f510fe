"""The provenance step: collect the records of a study's jobs into provenance.json."""

from collections.abc import Iterable
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from fundusflow import __version__
from fundusflow.common.files import hash_json, read_json
from fundusflow.common.layout import RESULTS
from fundusflow.jobs.job_records import collect_lineage
from fundusflow.provenance.commit import find_commit
from fundusflow.provenance.label_rows import LabelRows
from fundusflow.provenance.record import Provenance


def write_provenance(
    study: str,
    settings: dict[str, Any],
    ensembles: dict[str, Any],
    report: Path,
    sources: dict[str, Path],
    listings: dict[str, Path],
    provenance: Path,
) -> None:
    """Record every job that `report` depends on, and the labels of each dataset."""
    label_rows = {
        name: asdict(LabelRows.from_listing(path.read_bytes().decode()))
        for name, path in listings.items()
    }
    record = collect_provenance(study, settings, final_outputs=[report])
    datasets = {name: read_json(path) for name, path in sources.items()}
    additions = {"datasets": datasets, "label_rows": label_rows, "ensembles": ensembles}
    record.model_copy(update=additions).write(provenance)


def collect_provenance(
    study: str, settings: dict[str, Any], final_outputs: Iterable[Path]
) -> Provenance:
    """Describe the jobs that made `final_outputs`, and all the jobs that those depend on.

    The checksums come from the jobs' records, so they date from when each file was written.
    """
    files = {}
    packages = {}
    jobs = []
    for job in collect_lineage(final_outputs).values():
        for path, sha256 in job.pop("outputs").items():
            files[Path(path).relative_to(RESULTS).as_posix()] = sha256
        packages.update(job.pop("packages"))
        jobs.append(job)
    notes = [job["notes"] for job in jobs]
    machines = [job.get("machine", {}) for job in jobs]
    commit = find_commit()
    return Provenance(
        study=study,
        finished_at=datetime.now(UTC).isoformat(timespec="seconds"),
        code={
            "version": __version__,
            "commit": commit.sha,
            "is_modified": commit.is_modified,
            "sha256": hash_json(sorted({job.get("code", "") for job in jobs})),
        },
        machines=_list_distinct(machines, keys=["python", "system", "processor"]),
        settings=settings,
        seeds={"split": settings["study"]["split"]["seed"], "fits": settings["study"]["seed"]},
        packages=dict(sorted(packages.items())),
        devices=_list_distinct(notes, keys=["device", "precision"]),
        weights=_list_distinct(notes, keys=["weights", "source", "sha256"]),
        files=dict(sorted(files.items())),
        jobs=jobs,
    )


def _list_distinct(mappings: Iterable[dict[str, Any]], keys: list[str]) -> list[dict[str, str]]:
    """Return the distinct values of `keys`, among the mappings that have all of them."""
    combinations = set()
    for mapping in mappings:
        if all(key in mapping for key in keys):
            combinations.add(tuple(str(mapping[key]) for key in keys))
    return [dict(zip(keys, values, strict=True)) for values in sorted(combinations)]
