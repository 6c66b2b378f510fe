import json

import pytest
import yaml
from snakemake.utils import update_config

from fundusflow.common.errors import UserError
from fundusflow.config.files import read_config
from fundusflow.config.load import load_config
from helpers import write_file

CONFIG = """\
datasets:
  no: &clinic {format: table, path: 2019, columns: {grade: 1.10, eye: off}, site: 010}
  1.10: {<<: *clinic, site: null, show_images: no}
  1.1: *clinic
  2019: *clinic
studies:
  010:
    dataset: no
    external: [1.10, 2019]
    sensitivity: 0.80
    classifiers:
      - {name: svm, label: 1.50, params: {C: 1e-3, shrinking: no, class_weight: {0: 1, 1: 2.5}}}
  params: {dataset: 2019, seed: 3}
slurm: {account: 0123}
"""


def check(config):
    assert set(config.datasets) == {"no", "1.10", "1.1", "2019"}
    first, second, study = config.datasets["no"], config.datasets["1.10"], config.studies["010"]
    assert (first.columns.grade, first.columns.eye, first.site) == ("1.10", "off", "010")
    assert (str(second.path), second.site, second.show_images) == ("2019", None, False)
    assert (study.dataset, study.external, study.sensitivity) == (("no",), ("1.10", "2019"), 0.8)
    assert study.classifiers[0].label == "1.50"
    params = {"C": 0.001, "shrinking": False, "class_weight": {0: 1, 1: 2.5}}
    assert study.classifiers[0].params == params
    assert (config.studies["params"].dataset, config.slurm.account) == (("2019",), "0123")


def test_names_are_not_coerced_by_yaml(tmp_path):
    path = write_file(tmp_path / "c.yaml", CONFIG)
    check(load_config(read_config(path)))
    check(load_config(yaml.safe_load(CONFIG), [path]))


def test_classes_and_their_values_are_not_coerced_by_yaml(tmp_path):
    target = "{column: 1.10, classes: {No: No, Yes: [Yes, 01]}, refer_from: Yes}"
    path = write_file(tmp_path / "c.yaml", f"studies: {{s: {{target: {target}, seed: 1}}}}")
    classes = {"No": "No", "Yes": ["Yes", "01"]}
    assert read_config(path)["studies"]["s"] == {
        "target": {"column": "1.10", "classes": classes, "refer_from": "Yes"},
        "seed": 1,
    }


def test_later_files_and_command_line_override_earlier_values(tmp_path):
    later = "studies: {010: {seed: 4}}"
    raw = yaml.safe_load(CONFIG)
    update_config(raw, yaml.safe_load(later))
    update_config(raw, {"device": "cpu", "datasets": {"no": {"max_unreadable": "0.5"}}})
    config = load_config(
        raw, [write_file(tmp_path / "a", CONFIG), write_file(tmp_path / "b", later)]
    )
    check(config)
    assert (config.device, config.studies["010"].seed) == ("cpu", 4)
    assert config.datasets["no"].max_unreadable == 0.5


def test_config_block_is_found_when_used_as_a_module(tmp_path):
    text = "theirs: {a: 1, a: 2}\npath:\n" + "".join(f"  {line}\n" for line in CONFIG.splitlines())
    files = [
        write_file(tmp_path / "a", text),
        write_file(tmp_path / "b", "datasets: [x]"),
        tmp_path / "gone",
    ]
    check(load_config(yaml.safe_load(text)["path"], files))


def test_json_config_is_accepted(tmp_path):
    raw = {"datasets": {"no": {"format": "synthetic", "max_unreadable": 1e-7}}}
    assert read_config(write_file(tmp_path / "c.json", json.dumps(raw, indent="\t"))) == raw


@pytest.mark.parametrize(
    "text", ["datasets: {no: {}}", "datasets: {1.10: {}}", "studies: {s: {external: [1.10]}}"]
)
def test_coerced_name_without_a_source_file_is_rejected(text):
    with pytest.raises(UserError, match="Put the name in quotes"):
        load_config(yaml.safe_load(text))


def test_integer_name_needs_no_source_file():
    text = "{datasets: {2019: {format: synthetic}}, studies: {s: {dataset: 2019}}}"
    assert load_config(yaml.safe_load(text)).studies["s"].dataset == ("2019",)


def test_duplicate_key_is_rejected_under_snakemake(tmp_path):
    text = "datasets:\n  d: {format: aptos}\n  d: {format: synthetic}\n"
    path = write_file(tmp_path / "c.yaml", text)
    for read in (lambda: read_config(path), lambda: load_config(yaml.safe_load(text), [path])):
        with pytest.raises(UserError, match="line 3: `d` is given twice, first on line 2"):
            read()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing\n", "holds no settings"),
        ("a: 1\nb: [1\nc: 2", "line 3: this is not valid YAML"),
        ("a: é".encode("cp1252"), "not UTF-8"),
        ("a: &a [*a]", "its own alias"),
    ],
)
def test_file_that_is_not_a_config_is_rejected(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read_config(write_file(tmp_path / "c.yaml", text))
