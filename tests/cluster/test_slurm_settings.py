"""The `slurm:` settings, and the sbatch flags that they become."""

from types import SimpleNamespace

import pytest

from fundusflow.cluster import executor
from fundusflow.common.errors import UserError
from fundusflow.config.files import parse_file
from fundusflow.config.load import load_config
from helpers import write_file

PARTITIONS = "CLUSTER: c\ncpu*|1:30:00\ngpu|infinite\nbrief|5:00\nlong|1-00:00:00\nodd|n/a"


def load_slurm_settings(tmp_path, text):
    path = write_file(
        tmp_path / "my.yaml", f"datasets: {{d: {{format: synthetic}}}}\nslurm:\n  {text}"
    )
    return load_config(parse_file(path).parsed, [path]).slurm


@pytest.mark.parametrize(
    ("text", "minutes"),
    [("90", 90), ("4h", 240), ("1.5d", 2160), ("4:00:00", 240), ("1-12:30:00", 2190)],
)
def test_time_limit_formats_are_parsed(tmp_path, text, minutes):
    assert load_slurm_settings(tmp_path, f"max_runtime: {text}").max_runtime == minutes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max_runtime: 4:00", "'4:00' is not a time limit"),
        ("{gres: 'gpu:1', gpu_model: a100}", "gres: gpu:a100:1"),
        ("extra: -M other", "SLURM_CLUSTERS"),
    ],
)
def test_settings_that_slurm_would_misread_are_rejected(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        load_slurm_settings(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "on_gpu", "flags"),
    [
        ("gpu_model: a100-80gb", True, "--gpus=a100-80gb:1"),
        ("gres: gpu:1", True, "--gres=gpu:1"),
        ("{gres: 'gpu:1', reservation: a b, cpu_partition: odd}", False, "'--reservation=a b'"),
        ("max_runtime: 1999", True, "--gpus=1 --time=1999"),
        ("max_runtime: 2001", True, "--gpus=1"),
        ("max_runtime: 2h", False, "--time=90"),
        ("cpu_partition: long", False, "--time=1440"),
        ("cpu_partition: long,brief", False, "--time=5"),
    ],
)
def test_settings_and_partition_limits_become_flags(
    tmp_path, install_program, monkeypatch, text, on_gpu, flags
):
    monkeypatch.setattr(executor, "_time_limits", None)
    install_program("sinfo", f"echo '{PARTITIONS}'")
    resources = load_slurm_settings(tmp_path, text).get_job_resources(on_gpu) | {"runtime": 2000}
    assert executor.format_final_flags(SimpleNamespace(resources=resources)).strip() == flags
