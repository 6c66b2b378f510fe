"""The time and host memory that GPU jobs request."""

import pytest

from fundusflow.config.load import load_config
from fundusflow.doctor.gpu.cases import list_recipe_cases
from fundusflow.planning import resources

EYEPACS_IMAGE_COUNT = 35_126


@pytest.fixture(scope="module")
def trained_jobs():
    cases = [case for case in list_recipe_cases() if not case.is_frozen]
    return {f"{case.recipe}: {case.job.model}": case.job for case in cases}


def resolve_on_gpu(job):
    config = load_config({"datasets": {"d": {"format": "synthetic"}}}, [])
    environment = resources.ExecutionEnvironment(
        config=config, is_cluster=True, has_gpus=True, has_bf16=False
    )
    return environment.resolve_resources(resources.estimate_training_job(job, EYEPACS_IMAGE_COUNT))


def test_recipes_request_at_most_a_day_and_no_host_memory_for_activations(trained_jobs):
    for job in trained_jobs.values():
        requested = resolve_on_gpu(job)
        assert requested["runtime"] <= 24 * 60
        assert requested["mem_mb"] < 12_000
