"""Each command on a small and a large project, compared with a minimal baseline script."""

import sys

from benchmarks.inputs import write_dataset
from benchmarks.measure import Row
from benchmarks.project import create_project

HYBRID = {"backbones": ["mobilenet_v2"], "classifiers": ["svm"], "augment": "none"}
_SIZES = (100, 3000)
_MODEL, _METRICS = "results/studies/s/model", "results/studies/s/metrics.csv"
_FEATURES = (
    "import pathlib, sys; from benchmarks import plain_script as plain;"
    "paths = list(pathlib.Path('data').glob(sys.argv[1]));"
    "plain.extract_features(paths, [plain.load_model(sys.argv[2])])"
)


def generate_rows(options):
    for count in _SIZES:
        with create_project(options) as project:
            write_dataset(project.directory / "data", count, (640, 480), options.dataset)
            for name, measurement, baseline_name, baseline in _measure_commands(project):
                yield Row(f"{name}, {count:,} images", "s", *measurement, baseline_name, baseline)
    with create_project(options) as project:
        yield Row("The demo", "s", *project.run_command("run"))


def _measure_commands(project):
    def time_process(*command, repeats=2):
        return project.execute(*command, repeats=repeats)[0]

    def time_python(script, *arguments, repeats=2):
        return time_process(sys.executable, "-c", script, *arguments, repeats=repeats)

    def time_baseline_features(pattern):
        seconds = time_python(_FEATURES, pattern, "mobilenetv2_100.ra_in1k", repeats=1)
        return "plain script's features", seconds

    labels = (
        "pandas reads the labels",
        time_python("import pandas; pandas.read_csv('data/labels.csv')"),
    )
    yield "`init`", project.run_command("init", "data"), *labels
    every_image = time_baseline_features("*.jpg")
    yield "`run`, one hybrid", project.run(HYBRID), *every_image
    (project.directory / "one.smk").write_text("rule all:\n    input: 'config.yaml'\n")
    engine = (
        "Snakemake, one rule",
        time_process(sys.executable, "-m", "snakemake", "-c1", "-sone.smk"),
    )
    yield "`run`, nothing to do", project.run(HYBRID, repeats=2), *engine
    yield "`run`, a new alpha", project.run(HYBRID | {"ranking": {"alpha": 0.1}}), *engine
    yield (
        "`doctor`",
        project.run_command("doctor", "--local"),
        "importing timm",
        time_python("import timm"),
    )
    means = time_python(f"import pandas; pandas.read_csv('{_METRICS}').groupby('model').mean()")
    yield (
        "`rank`",
        project.run_command("rank", _METRICS, repeats=2),
        "pandas takes the means",
        means,
    )
    sums = time_process("sh", "-c", "find data results -type f -exec sha256sum {} +")
    yield "`verify`", project.run_command("verify", repeats=2), "sha256sum", sums
    yield "`clean`", project.run_command("clean", repeats=2), "du", time_process("du", "results")
    yield (
        "`predict`, one",
        project.run_command("predict", _MODEL, "data/0.jpg"),
        *time_baseline_features("0.jpg"),
    )
    yield "`predict`", project.run_command("predict", _MODEL, "data"), *every_image
    arguments = ("--labels", "data/labels.csv", "-o", "adapted")
    yield "`adapt`", project.run_command("adapt", _MODEL, "data", *arguments), *every_image
