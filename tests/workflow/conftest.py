import json
import shutil

import pytest

from edited_project import Project
from helpers import (
    ROOT,
    TINY,
    write_clinic_dataset,
    write_random_weights,
)
from toy_studies import SLOW_STUDIES, STUDIES, run_toy_studies


@pytest.fixture(scope="session")
def studies_directory(request, tmp_path_factory):
    needs_slow_studies = any(
        item.get_closest_marker("slow") and "studies_directory" in item.fixturenames
        for item in request.session.items
    )
    names = [name for name in STUDIES if needs_slow_studies or name not in SLOW_STUDIES]
    return run_toy_studies(tmp_path_factory.mktemp("studies") / "with space", names)


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    directory = tmp_path_factory.mktemp("reruns") / "project"
    for name in ("workflow", "profiles", "envs"):
        shutil.copytree(ROOT / name, directory / "code" / name)
    shutil.copy(ROOT / "Snakefile", directory / "code")
    write_random_weights(directory / "weights" / f"{TINY}.safetensors")
    study = {
        "split": {"folds": 3},
        "backbones": [f"weights/{TINY}.safetensors"],
        "classifiers": [{"name": "svm", "params": {"C": 1}}],
    }
    config = {
        "datasets": {"d": write_clinic_dataset(directory / "data", 15)},
        "studies": {"s": study},
    }
    Project(directory, config).run()
    shutil.copytree(directory, directory.with_name("saved"))
    return directory, json.dumps(config)


@pytest.fixture
def project(finished):
    directory, config = finished
    shutil.rmtree(directory, ignore_errors=True)
    shutil.copytree(directory.with_name("saved"), directory)
    return Project(directory, json.loads(config))
