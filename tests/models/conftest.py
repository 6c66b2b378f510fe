import shutil

import pytest

from fundusflow.models import Model
from fundusflow.models.adaptation import adapt_model
from model_fixtures import build_old_member, write_camera_images, write_format_1


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """`original` reads the brightest pixels, and `model` is its adaptation to `photos`.

    `next` holds new patients from the same camera, and `other` those of another camera.
    """
    root = tmp_path_factory.mktemp("site")
    write_format_1(root / "original", members=[build_old_member(size=96, pooling=["top"])])
    write_camera_images(root / "next", range(20, 30))
    write_camera_images(root / "other", range(20, 25), tint=(0.75, 1.1, 2.6))
    labels = write_camera_images(root / "photos", range(20))
    adapt_model(Model(root / "original"), root / "photos", labels, root / "model")
    return root


@pytest.fixture
def model_copy(site, tmp_path):
    return shutil.copytree(site / "model", tmp_path / "model")


@pytest.fixture(scope="session")
def cleared_path(site):
    """A photograph that the adapted model clears."""
    grades = Model(site / "model").predict(site / "next")
    return min(grades, key=lambda grade: (grade.refer is not False, grade.margin)).path
