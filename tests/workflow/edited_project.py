"""A small project with its own copy of the code, and the edits that tests make to it."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from helpers import (
    TINY,
    run_snakemake,
    write_file,
    write_photograph,
)


@dataclass
class Project:
    directory: Path
    config: dict

    @property
    def study(self):
        return self.config["studies"]["s"]

    def run(self, *arguments, **options):
        return run_snakemake(
            self.directory, self.config, *arguments, root=self.directory / "code", **options
        )

    def replace_text(self, name, old, new):
        text = (self.directory / name).read_text()
        assert old in text
        (self.directory / name).write_text(text.replace(old, new, 1))

    def edit_module(self, module, old, new):
        self.replace_text(f"code/workflow/scripts/fundusflow/{module}", old, new)


def touch_all_files(project):
    for directory in ("data", "code", "weights"):
        for path in (project.directory / directory).rglob("*"):
            path.touch()


def reorder_config_and_labels(project):
    project.config["studies"]["s"] = dict(reversed(project.study.items()))
    project.study["classifiers"] = [{"params": {"C": 1.0}, "name": "svm"}]
    project.replace_text("data/labels.csv", "image,grade", "Exported today\n\nImage,Grade")


def replace_in_place(project):
    path = project.directory / "data" / "secret003left.jpg"
    before = path.stat()
    write_photograph(path, seed=901, grade=4)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def add_image(project):
    write_photograph(project.directory / "data" / "new.jpg", seed=900)
    project.replace_text(
        "data/labels.csv", "\nsecret000left", "\nnew,0,MRN900,left,x\nsecret000left"
    )


def remove_image(project):
    (project.directory / "data" / "secret005right.jpg").unlink()


def delete_metadata_and_edit_config(project):
    shutil.rmtree(project.directory / ".snakemake")
    project.study["ranking"] = {"alpha": 0.3}


def move_project(project):
    moved = project.directory.with_name("moved")
    shutil.rmtree(moved, ignore_errors=True)
    project.directory = project.directory.rename(moved)


def move_dataset(project):
    (project.directory / "data").rename(project.directory / "archive")
    (project.directory / "weights").rename(project.directory / "archive" / "weights")
    project.config["datasets"]["d"]["path"] = "archive"
    project.study["backbones"] = [f"archive/weights/{TINY}.safetensors"]


def add_external_set(project):
    project.config["datasets"]["e"] = {"format": "synthetic", "patients": 5}
    project.study.update(dataset="d", external=["e"])


def add_imported_model(project):
    names = [path.stem for path in (project.directory / "data").glob("*.jpg")]
    rows = (f"{name},{index / 100}" for index, name in enumerate(sorted(names)))
    write_file(project.directory / "theirs.csv", "\n".join(["image_id,score", *rows]))
    project.study["imported"] = {"theirs": "theirs.csv"}
