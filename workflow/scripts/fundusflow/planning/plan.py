"""Check a config and plan all its jobs, before any job starts."""

import pkgutil
from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import Any

from fundusflow.common.cache import Cache
from fundusflow.common.errors import prefix_errors
from fundusflow.common.layout import normalise_input_path
from fundusflow.config.checks import CHECKS_CACHE, Checks
from fundusflow.config.label_checks import check_study_labels
from fundusflow.config.load import load_config
from fundusflow.datasets.checksums import CHECKSUMS, Checksums
from fundusflow.datasets.inventory import Inventory, take_inventory
from fundusflow.jobs.code_hash import CodeHasher
from fundusflow.networks.hardware import count_usable_gpus, has_bf16
from fundusflow.planning import study_jobs
from fundusflow.planning.dataset_jobs import plan_dataset
from fundusflow.planning.job import JOB_TYPES, Job
from fundusflow.planning.job_table import JobTable
from fundusflow.planning.resources import ExecutionEnvironment
from fundusflow.planning.specs import DatasetFiles, Hardware, Plan
from fundusflow.planning.study_jobs.base import StudyJob
from fundusflow.planning.study_plan import plan_study
from fundusflow.planning.summary_jobs import IndexJob, plan_dataset_summaries, plan_feature_exports


def load_job_types() -> dict[str, type[Job]]:
    """Import every module of `study_jobs`, and return all job classes by rule name."""
    for module in pkgutil.iter_modules(study_jobs.__path__):
        import_module(f"{study_jobs.__name__}.{module.name}")
    return JOB_TYPES


def list_study_job_types() -> list[type[StudyJob]]:
    """Return the classes of the jobs that run at most once for each study."""
    return [job_type for job_type in load_job_types().values() if issubclass(job_type, StudyJob)]


class Planner:
    """Validates a config and reads its datasets once, then plans for any hardware.

    Snakemake chooses its executor only after it has parsed the rules.
    """

    def __init__(self, raw_config: Mapping[str, Any], config_files: Iterable[str] = ()) -> None:
        self.config = load_config(raw_config, config_files)
        self.gpu_count = count_usable_gpus()
        self._cache = Cache(CHECKS_CACHE)
        self._checksums = Checksums(CHECKSUMS)
        self._hasher = CodeHasher()
        self._checks = Checks(self._cache, self._checksums, self._hasher)
        self._inventories: dict[str, Inventory] = {}
        try:
            for name, study in self.config.studies.items():
                with prefix_errors(f"studies.{name}."):
                    self._checks.check_study(study)
            for name in self.config.datasets:
                with prefix_errors(f"datasets.{name}: "):
                    request = self.config.build_request(name)
                    self._inventories[name] = take_inventory(request, self._checksums)
            check_study_labels(self.config, self._inventories)
        finally:
            self._save_caches()

    def detect_hardware(self, is_cluster: bool) -> Hardware:
        """Return the hardware of this machine, or that of the cluster in the config."""
        if is_cluster:
            has_gpus = bool(self.config.slurm.gpu_partition)
            return Hardware(is_cluster=True, has_gpus=has_gpus, has_bf16=False)
        return Hardware(is_cluster=False, has_gpus=self.gpu_count > 0, has_bf16=has_bf16())

    def make_plan(self, hardware: Hardware | None = None) -> Plan:
        """Return every job of the config for `hardware`, which by default is this machine's."""
        hardware = hardware or self.detect_hardware(is_cluster=False)
        environment = ExecutionEnvironment(
            config=self.config,
            is_cluster=hardware.is_cluster,
            has_gpus=hardware.has_gpus,
            has_bf16=hardware.has_bf16,
        )
        jobs = self._create_jobs(environment)
        table = JobTable(self._hasher, environment)
        for job in jobs:
            table.add_job(job)
        self._save_caches()
        datasets = {}
        for name, inventory in self._inventories.items():
            path = inventory.request.dataset.path
            datasets[name] = DatasetFiles(
                photographs=normalise_input_path(path) if path else None,
                labels=list(inventory.label_files),
            )
        return Plan(
            datasets=datasets,
            studies=list(self.config.studies),
            hardware=hardware,
            jobs=table.specs,
        )

    def describe_reading(self, dataset: str) -> list[str]:
        """Return the lines that tell the user how the labels of `dataset` were read."""
        return [f"Dataset {dataset}, {line}" for line in self._inventories[dataset].summary_lines]

    def _create_jobs(self, environment: ExecutionEnvironment) -> list[Job]:
        """Return the jobs from which all others can be reached."""
        datasets = {
            name: plan_dataset(name, inventory, self.config.images)
            for name, inventory in self._inventories.items()
        }
        study_job_types = list_study_job_types()
        jobs: list[Job] = [IndexJob()]
        studies = []
        for name in self.config.studies:
            with prefix_errors(f"studies.{name}."):
                study = plan_study(name, datasets, environment, self._checks)
                for job_type in study_job_types:
                    if job := job_type.create(study):
                        jobs.append(job)
            jobs += plan_feature_exports(study)
            studies.append(study)
        for dataset in datasets.values():
            jobs += [dataset.listing, dataset.published, *plan_dataset_summaries(dataset, studies)]
        return jobs

    def _save_caches(self) -> None:
        self._cache.save()
        self._checksums.save()
