"""The workflow as a module of another Snakefile."""

import numpy as np

from helpers import (
    TINY,
    count_jobs_by_rule,
    run_snakemake,
    write_file,
)

MODULE = """
configfile: "my.yaml"

module ff:
    snakefile: {!r}
    config: config["fundusflow"]

rule shape:
    input: "results/studies/s/features/test_resnet.npz"
    output: "shape.txt"
    shell: "! (false | true) && cp {{input}} {{output}}"

use rule * from ff as ff_*
"""


def test_workflow_can_be_imported_as_a_snakemake_module(project):
    write_file(
        project.directory / "Snakefile",
        MODULE.format(str(project.directory / "code" / "Snakefile")),
    )
    project.study["backbones"] = [
        {"name": TINY, "weights": f"weights/{TINY}.safetensors", "pooling": ["mean", "max"]}
    ]
    obsolete = write_file(
        project.directory / "results/studies/s/external.csv", "of an earlier config"
    )
    output = run_snakemake(
        project.directory, {"fundusflow": project.config}, root=project.directory
    )
    assert set(count_jobs_by_rule(output)) == {"ff_features", "ff_export_features", "shape"}
    assert not obsolete.exists()
    with np.load(project.directory / "results/studies/s/features/test_resnet.npz") as file:
        assert list(file["image_id"][:2]) == ["secret000left", "secret000right"]
        mean, maximum = np.split(file["features"], 2, axis=1)
    assert len(mean) == 30
    assert (maximum >= mean).all()
