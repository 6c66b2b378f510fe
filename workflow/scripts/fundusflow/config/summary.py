"""Summarise settings for reports and provenance records."""

import json
from typing import Any

from fundusflow.common import plugins
from fundusflow.common.settings import Settings
from fundusflow.datasets.settings import FORMATS, Dataset


def dump_without_paths(settings: Settings) -> Any:
    """Return `settings` as JSON values, with each path reduced to its file name.

    Reports are shared and projects are moved, so neither may depend on a directory.
    """

    def strip_directories(values: dict[str, Any]) -> dict[str, Any]:
        for key in ("weights", "rules", "file", "name"):
            if isinstance(values.get(key), str):
                values[key] = values[key].rpartition("/")[2]
        return values

    return json.loads(settings.model_dump_json(), object_hook=strip_directories)


def describe_dataset(name: str, dataset: Dataset) -> dict[str, Any]:
    """Return a dataset's name, format and credit, and whether reports may show its images."""
    credit = plugins.load_plugin(FORMATS, dataset.format).CREDIT
    show_images = dataset.show_images
    if show_images is None:
        show_images = credit is not None  # Only public datasets have a credit.
    return {"name": name, "format": dataset.format, "credit": credit, "show_images": show_images}
