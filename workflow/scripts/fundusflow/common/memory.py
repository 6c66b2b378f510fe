"""Measure the peak memory of this process and the memory available on this machine."""

import os
import re
import sys
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")
_BYTES_PER_MB = 2**20


def get_peak_memory_mb() -> int:
    """Return the peak resident memory of this process, in MB."""
    if sys.platform == "linux":
        # On Linux, getrusage reports at least the size of the process that launched this one.
        status = Path("/proc/self/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) // 1024
    if sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset // _BYTES_PER_MB
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // _BYTES_PER_MB


def get_available_memory_mb() -> int:
    """Return the free memory in MB, capped by the limit of a container or SLURM allocation."""
    import psutil

    limits = [psutil.virtual_memory().available, *_read_cgroup_limits()]
    return int(min(limits)) // _BYTES_PER_MB


def _read_cgroup_limits() -> list[int]:
    """Read the memory limits, in bytes, of this process's cgroups and of their ancestors."""
    membership_path = Path("/proc/self/cgroup")
    if not membership_path.exists():
        return []
    limit_paths = []
    for line in membership_path.read_text().splitlines():
        cgroup = Path(line.split(":", 2)[2].lstrip("/"))
        for ancestor in (cgroup, *cgroup.parents):
            limit_paths.append(_CGROUPS / ancestor / "memory.max")  # Version 2.
            limit_paths.append(_CGROUPS / "memory" / ancestor / "memory.limit_in_bytes")
    limits = [path.read_text().strip() for path in limit_paths if os.access(path, os.R_OK)]
    return [int(limit) for limit in limits if limit.isdigit()]
