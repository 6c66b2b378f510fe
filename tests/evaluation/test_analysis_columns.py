"""The columns that `subgroups` and `readers` name are checked before any job runs."""

import pytest
import yaml

from fundusflow.common.errors import UserError
from fundusflow.config.label_checks import check_study_labels
from fundusflow.config.load import load_config
from fundusflow.datasets.checksums import Checksums
from fundusflow.datasets.inventory import take_inventory
from helpers import write_clinic_dataset, write_file


def check_labels(directory, **study):
    dataset = write_clinic_dataset(directory / "data", 6) | {"path": str(directory / "data")}
    raw = {"datasets": {"d": dataset}, "studies": {"s": {"backbones": ["pixels"], **study}}}
    config = load_config(raw, [write_file(directory / "my.yaml", yaml.safe_dump(raw))])
    inventory = take_inventory(config.build_request("d"), Checksums(directory / "checksums.json"))
    check_study_labels(config, {"d": inventory})


def test_only_a_column_that_the_data_lacks_is_rejected(tmp_path):
    check_labels(tmp_path, subgroups=["Camera", "eye", {"width": [500]}, "quality_fault"])
    for key in ("subgroups", "readers"):
        with pytest.raises(UserError, match=f"studies.s: {key}: there is no column 'camra'"):
            check_labels(tmp_path, **{key: ["camra"]})
