"""The files that a study's report reads: the inputs of the rule `report`."""

from pathlib import Path
from typing import Any

from fundusflow.common.settings import Settings
from fundusflow.report.sources import Source


class StudyFiles(Settings):
    """The paths of the inputs of a study's report."""

    predictions: Path
    statistics: list[Path]
    splits: Path
    cohort: Path
    left_out: Path
    scored_models: Path
    model: Path
    external_clearance: Path | None
    # By dataset.
    manifests: dict[str, Path]
    excluded: dict[str, Path]
    duplicates: dict[str, Path]
    crops: dict[str, list[Path]]
    # By model.
    scores: dict[str, list[Path]]
    details: dict[str, Path]
    histories: list[Path]
    # If the study uses a bundled backbone.
    seen: Path | None
    detector: Path | None
    detector_images: list[Path]

    def build_source(self, about: dict[str, Any]) -> Source:
        """Return the dataset that `about` describes, with the paths of its files."""
        name = about["name"]
        return Source(
            **about,
            crops=self.crops[name],
            manifest=self.manifests[name],
            excluded=self.excluded[name],
            duplicates=self.duplicates[name],
        )
