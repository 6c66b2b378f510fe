"""Where jobs go on a cluster."""

import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from fundusflow.common.settings import Settings

_MINUTES_PER_UNIT = {"": 1, "m": 1, "h": 60, "d": 24 * 60}


def _parse_minutes(value: object) -> float:
    text = str(value).strip()
    if match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([mhd]?)", text):
        amount, unit = match.groups()
        return float(amount) * _MINUTES_PER_UNIT[unit] // 1
    if match := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):\d\d", text):
        days, hours, minutes = match.groups()
        return (int(days or 0) * 24 + int(hours)) * 60 + int(minutes)
    raise ValueError(
        f"'{text}' is not a time limit. Write it as 90 (minutes), 4h, 2d or 1-12:00:00."
    )


class Slurm(Settings):
    """The SLURM account, partitions and limits of a run's jobs."""

    account: str | None = None
    """The account to charge."""
    cpu_partition: str | None = None
    """The partition for all jobs but networks; the cluster's default if null."""
    gpu_partition: str | None = "gpu"
    """The partition for network jobs; null on a cluster without GPUs."""
    gpu_model: str | None = None
    """A GPU type, such as `a100` or `a100-80gb`."""
    gres: str | None = None
    """What network jobs pass to `--gres`, such as `gpu:1`, on sites that refuse `--gpus`."""
    qos: str | None = None
    """The quality of service of every job."""
    constraint: str | None = None
    """The node features that every job needs, such as `skylake|icelake`."""
    reservation: str | None = None
    """The reservation that every job runs in."""
    max_runtime: Annotated[int, BeforeValidator(_parse_minutes), Field(ge=1)] | None = None
    """The longest time that a job may request: minutes, or `4h`, `2d`, `1-12:00:00`. The
    partition's own limit always applies, so set this only for a lower one, such as a QOS's."""
    extra: str | None = None
    """More `sbatch` flags for every job, such as `--mail-type=FAIL`."""

    @model_validator(mode="after")
    def _check_compatibility(self) -> Self:
        if self.gres and self.gpu_model:
            raise ValueError(
                "`gres` and `gpu_model` both ask for the GPU. Remove `gpu_model`, and write"
                f" `gres: gpu:{self.gpu_model}:1`."
            )
        if re.search(r"(^|\s)(-M|--cluster)", self.extra or ""):
            raise ValueError(
                "`extra` names another cluster, where the run could not follow its jobs. Set"
                " SLURM_CLUSTERS in your shell instead."
            )
        return self

    def get_job_resources(self, on_gpu: bool) -> dict[str, Any]:
        """Return a job's SLURM resources, by the names that the executor reads."""
        return {
            "gpu": int(on_gpu),
            "gpu_model": self.gpu_model if on_gpu else None,
            "gres": self.gres if on_gpu else None,
            "slurm_partition": self.gpu_partition if on_gpu else self.cpu_partition,
            "slurm_account": self.account,
            "qos": self.qos,
            "constraint": self.constraint,
            "slurm_reservation": self.reservation,
            "slurm_max_runtime": self.max_runtime and f"{self.max_runtime}",
            "slurm_extra": self.extra,
        }
