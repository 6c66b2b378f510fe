"""Typed jobs resolve to names that depend on exactly what determines the result."""

import re
from dataclasses import dataclass
from pathlib import Path

import pytest

from fundusflow.jobs import libraries
from fundusflow.jobs.arguments import BindingError
from fundusflow.planning.declared_files import build_job_file, get_declarable_path
from fundusflow.planning.job import Job
from fundusflow.planning.plan import Planner, load_job_types
from fundusflow.planning.recorded_plan import get_plan_path, read_recorded_plan, write_recorded_plan
from helpers import ROOT, write_file

USER_CLASSIFIER = """
from sklearn.linear_model import LogisticRegression
class Mine(LogisticRegression):
    scale = {}
"""


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_plan(**study):
    study = {"backbones": ["mobilenet_v2"], "classifiers": ["knn"], "augment": "none"} | study
    config = {"datasets": {"d": {"format": "synthetic"}}, "studies": {"s": study}, "device": "cpu"}
    return Planner(config).make_plan()


def list_renamed_rules(first, second):
    return {rule for rule in first.jobs if first.jobs[rule].keys() != second.jobs[rule].keys()}


def test_every_job_class_has_a_rule_and_every_rule_a_job_class():
    rules = "".join(path.read_text() for path in ROOT.glob("workflow/rules/*.smk"))
    assert set(re.findall(r'get_params\("(\w+)"\)', rules)) == set(load_job_types())
    for name, body in re.findall(r"(?ms)^rule (\w+):(.*?)^        STEP", rules):
        assert set(re.findall(r'(?:get_\w+|gather_inputs)\(\s*"(\w+)"', body)) == {name}


def test_two_job_classes_cannot_share_a_rule():
    with pytest.raises(TypeError, match="another job class has the rule `fit`"):

        @dataclass(frozen=True, kw_only=True)
        class SecondFitJob(Job):
            rule = "fit"


def test_editing_a_users_classifier_renames_only_its_fit(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    plans = []
    for scale in ("1", "1  # A comment.", "2"):
        write_file(tmp_path / "my_models.py", USER_CLASSIFIER.format(scale))
        plans.append(make_plan(classifiers=["my_models.Mine"]))
    assert list_renamed_rules(plans[0], plans[1]) == set()
    assert list_renamed_rules(plans[0], plans[2]) == {"fit"}


@pytest.mark.parametrize(
    ("distribution", "renamed_rule"),
    [("torchvision", "features"), ("onnx", "convert"), ("third_party", "fit"), ("tqdm", None)],
)
def test_upgrade_renames_the_jobs_that_use_the_library(
    tmp_path, monkeypatch, distribution, renamed_rule
):
    site_packages = tmp_path / "site-packages"
    write_file(site_packages / "third_party.py", USER_CLASSIFIER.format(1))
    write_file(
        site_packages / "third_party-1.dist-info/METADATA", "Name: third_party\nVersion: 1\n"
    )
    monkeypatch.syspath_prepend(site_packages)
    original = make_plan(classifiers=["third_party.Mine"])
    get_version = libraries.get_version
    monkeypatch.setattr(
        libraries, "get_version", lambda name: "99" if name == distribution else get_version(name)
    )
    renamed_rules = list_renamed_rules(original, make_plan(classifiers=["third_party.Mine"]))
    assert renamed_rule in renamed_rules if renamed_rule else not renamed_rules
    assert "crop" not in renamed_rules


def test_imports_of_a_user_network_affect_its_hash(tmp_path):
    source = "import dateutil\nimport torch\ndef build():\n    return torch.nn.Conv2d(3, 4, 3)\n"
    write_file(tmp_path / "net.py", source)
    (conversion,) = (
        make_plan(backbones=[{"name": "net.py:build", "size": 32}]).jobs["convert"].values()
    )
    assert "dateutil" in conversion.call.code_roots


def test_step_gets_a_path_with_braces_that_snakemake_cannot_declare():
    path = "tables/{site}/theirs.csv"
    write_file(Path(path), "image_id,score\n")
    job = make_plan(imported={"theirs": path}).get_job("predictions", {"study": "s"})
    assert get_declarable_path(path) == "tables"
    inputs = {name: ["other"] * len(group.files) for name, group in job.inputs.items()}
    files = {"input_paths": [], "outputs": {}, "obsolete_outputs": []}
    job_file = build_job_file(job, inputs=inputs | {"imported": ["tables"]}, **files)
    assert job_file.inputs["imported"] == {"theirs": path}
    del inputs["imported"]
    with pytest.raises(BindingError, match="does not declare the input `imported`"):
        build_job_file(job, inputs=inputs, **files)


def test_recorded_plan_lookup_ignores_slurm_settings():
    plan = make_plan()
    path = get_plan_path({"device": "cpu"})
    assert read_recorded_plan(path) is None
    write_recorded_plan(plan, path)
    assert read_recorded_plan(get_plan_path({"device": "cpu", "slurm": {"qos": "a"}})) == plan
    assert read_recorded_plan(get_plan_path({"device": "cuda"})) is None
