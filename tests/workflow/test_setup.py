"""What users meet before any job runs: configs, messages, graphs and placement."""

import copy
import re
import sys
from pathlib import Path

import networkx
import pytest
import yaml

from fundusflow.cli.main import main
from fundusflow.common.errors import UserError
from fundusflow.common.layout import RECIPES
from fundusflow.config.load import load_config
from fundusflow.config.reference import format_reference
from fundusflow.fitting.settings import Classifier
from fundusflow.planning.resources import ExecutionEnvironment, ResourceRequest
from helpers import (
    ROOT,
    build_snakemake_command,
    run_command,
    run_snakemake,
    write_clinic_dataset,
    write_file,
)

BASE = {
    "datasets": {"d": {"format": "table", "path": "data"}},
    "studies": {"s": {"backbones": ["pixels"], "classifiers": ["knn"]}},
}


def build_edited_config(key_path, value):
    config = block = copy.deepcopy(BASE)
    *parents, key = key_path.split(".")
    for parent in parents:
        block = block[parent]
    block[key] = value
    return config


@pytest.mark.parametrize(
    ("key_path", "value", "message"),
    [
        ("studys", {}, "unknown key 'studys'. Did you mean 'studies'"),
        ("studies.s.backbone", [], "studies.s: unknown key 'backbone'. Did you mean 'backbones'"),
        ("studies.s.training", {"epoch": 1}, "studies.s.training: unknown key 'epoch'"),
        ("studies.s.classifiers", ["knn", "smv"], r"classifiers\[1\].name: .*Did you mean 'svm'"),
        ("studies.s.target", "referrable", "studies.s.target: .*Did you mean 'referable'"),
        ("studies.s.recipe", "hybird", "studies.s.recipe: .*Did you mean 'hybrid'"),
        ("studies.s.dataset", "e", "studies.s.dataset: unknown dataset 'e'"),
        ("studies.s.split", {"folds": 1}, "studies.s.split.folds: .*greater than or equal to 2"),
        ("studies.s.classifiers", ["knn", "knn"], "names knn twice"),
        ("datasets.d.format", "apto", "datasets.d.format: .*Did you mean 'aptos'"),
        ("datasets", {"../d": {"format": "synthetic"}}, "a directory name"),
    ],
)
def test_invalid_config_is_rejected_with_its_key_path(key_path, value, message):
    with pytest.raises(UserError, match=message):
        load_config(build_edited_config(key_path, value))


@pytest.mark.parametrize(
    ("key_path", "value", "message"),
    [
        ("datasets.d.path", "dta", "dta does not exist. Correct `path`"),
        ("datasets.d.format", "aptos", "holds no train.csv"),
        ("studies.s.backbones", ["mobilenetv2"], r"backbones\[0\]: .*Did you mean 'mobilenet_v2'"),
        ("studies.s.backbones", ["resnet50.pth"], "resnet50.pth does not exist"),
        ("studies.s.classifiers", [{"name": "svm", "params": {"gama": 1}}], "Did you mean 'gamma'"),
        ("studies.s.split", "official", "has no official training and test split"),
        ("studies.s.split", {"by": "camra"}, "split.by: .*Did you mean 'camera'"),
        ("studies.s.reference", "pixels+kn", "reference: .*Did you mean 'pixels.knn'"),
        ("studies.s.backbones", ["resnet50"], "could not be downloaded"),
    ],
)
def test_common_mistake_prints_a_fix_without_a_traceback(tmp_path, key_path, value, message):
    write_clinic_dataset(tmp_path / "data", 4)
    target = "download" if value == ["resnet50"] else "leaderboards"
    line = build_snakemake_command(tmp_path, build_edited_config(key_path, value), target)
    output = run_command(
        line, tmp_path, check=False, HF_HUB_OFFLINE="1", HF_HOME=str(tmp_path / "empty")
    )
    assert re.search(f"fundusflow: .*{message}", "\n".join(output.splitlines()[-8:]))
    assert "Traceback" not in output


def test_run_shows_a_failing_jobs_message_and_its_help_fits_a_screen(tmp_path):
    write_clinic_dataset(tmp_path / "data", 4)
    write_file(tmp_path / "config.yaml", yaml.safe_dump(BASE))
    line = [sys.executable, "-m", "fundusflow", "run"]
    library = str(ROOT / "workflow" / "scripts")
    lines = run_command(
        [*line, "leaderboards"], tmp_path, check=False, PYTHONPATH=library
    ).splitlines()
    assert lines[0].startswith("Dataset d, image:")
    lines = [line for line in lines if not line.startswith("Dataset d, ")]
    assert re.fullmatch(r"\[ 1/\d+\] list_d d", lines[0])
    assert lines[-2].startswith("fundusflow: Fold 5 of 5 would have no test image")
    assert (tmp_path / lines[-1].removeprefix("Snakemake's log: ")).is_file()
    assert len(run_command([*line, "--help"], tmp_path, PYTHONPATH=library).splitlines()) <= 24


def test_invalid_yaml_is_rejected_with_its_line_number(tmp_path, capsys):
    path = write_file(tmp_path / "my.yaml", "datasets:\n  d: {format: table\nstudies: x\n")
    assert main(["run", "--configfile", str(path)]) == 1
    assert "my.yaml, line 3: this is not valid YAML" in capsys.readouterr().err


def test_init_recognises_a_dataset_and_never_overwrites(tmp_path, monkeypatch):
    write_clinic_dataset(tmp_path / "my: data", 2)
    monkeypatch.chdir(tmp_path)
    assert main(["init", "my: data"]) == 0
    config = load_config(yaml.safe_load((tmp_path / "config.yaml").read_text()))
    assert (config.datasets["mine"].format, config.datasets["mine"].path) == (
        "table",
        Path("my: data"),
    )
    assert (tmp_path / "slurm" / "config.yaml").exists()
    assert main(["init"]) == 1


def list_documented_configs():
    for path in sorted((ROOT / "config").glob("*.yaml")):
        yield pytest.param(path.read_text(), id=path.name)
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]:
        for number, text in enumerate(
            re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)
        ):
            yield pytest.param(text, id=f"{page.name}-{number}")
    for recipe in sorted(RECIPES.glob("*.yaml")):
        yield pytest.param(f"studies: {{s: {{recipe: {recipe.stem}}}}}", id=recipe.stem)


@pytest.mark.parametrize("text", list(list_documented_configs()))
def test_every_shipped_and_documented_config_is_valid(text):
    assert load_config({"datasets": BASE["datasets"]} | yaml.safe_load(text)).datasets


def test_key_reference_is_current():
    assert (ROOT / "config" / "README.md").read_text() == format_reference(), "Run `make docs`."


def test_conda_environment_has_the_same_pins():
    conda = yaml.safe_load((ROOT / "envs" / "fundusflow.yaml").read_text())["dependencies"][-1][
        "pip"
    ]
    assert set(conda) <= set((ROOT / "envs" / "requirements.txt").read_text().splitlines())


def test_readme_rule_graph_is_current(tmp_path):
    line = [
        sys.executable,
        "-m",
        "snakemake",
        "-s",
        ROOT / "Snakefile",
        "--rulegraph",
        "mermaid-js",
    ]
    graph = run_command(line, tmp_path)
    readme = (ROOT / "README.md").read_text()
    names = dict(re.findall(r"(id\d+)\[(\w+)\]", graph))
    edges = {(names[a], names[b]) for a, b in re.findall(r"(id\d+) --> (id\d+)", graph)}
    direct = networkx.transitive_reduction(
        networkx.DiGraph(edge for edge in edges if edge[1] != "all")
    )
    assert set(re.findall(r"(\w+) --> (\w+)\n", readme)) == set(direct.edges)


@pytest.mark.parametrize("flag", ["--dry-run", "--filegraph"])
def test_dry_run_lists_the_whole_graph_and_writes_few_files(tmp_path, flag):
    write_clinic_dataset(tmp_path / "data", 2)
    output = run_snakemake(tmp_path, build_edited_config("studies.s.finetune", ["small_cnn"]), flag)
    for path in ("data/labels.csv", "results/images/", "results/fits/", "/report.html"):
        assert path in output
    written = [path for path in tmp_path.glob("[.r]*/**/*") if path.is_file()]
    # Each job has a small file of settings, so that its printed command can be run.
    assert len([path for path in written if path.parent.name != "jobs"]) <= 5
    assert not (tmp_path / "results").exists()
    assert "demo" not in output


def test_every_rule_has_a_docstring_and_a_log():
    text = "".join(path.read_text() for path in (ROOT / "workflow" / "rules").glob("*.smk"))
    rules = re.split(r"^rule ", text, flags=re.MULTILINE)[1:]
    assert len(rules) > 20
    assert all(re.match(r'\w+:\n    """.*log:', rule, re.DOTALL) for rule in rules)


@pytest.mark.parametrize(
    ("gpu_partition", "is_network", "expected"),
    [("g", True, ("g", 1, "a100")), ("g", False, ("c", 0, None)), (None, True, ("c", 0, None))],
)
def test_only_network_jobs_go_to_the_gpu_partition(gpu_partition, is_network, expected):
    slurm = {"cpu_partition": "c", "gpu_partition": gpu_partition, "gpu_model": "a100"}
    config = load_config(build_edited_config("slurm", slurm))
    environment = ExecutionEnvironment(
        config=config, is_cluster=True, has_gpus=bool(gpu_partition), has_bf16=False
    )
    placed = environment.resolve_resources(ResourceRequest(can_use_gpu=is_network))
    assert (placed["slurm_partition"], placed["gpu"], placed["gpu_model"]) == expected


def test_integer_and_float_max_features_are_different_fits():
    single_feature, all_features = (
        Classifier(name="decision_tree", params={"max_features": n}) for n in (1, 1.0)
    )
    assert single_feature.model_dump_json() != all_features.model_dump_json()
