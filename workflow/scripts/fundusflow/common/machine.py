"""Describe the machine that this process runs on."""

import platform
import re
from pathlib import Path


def describe_machine() -> dict[str, str]:
    """Return the Python version, the operating system and the processor's model name."""
    return {
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
        "processor": _read_processor_name(),
    }


def _read_processor_name() -> str:
    # On Linux, `platform.processor` returns only the architecture, or nothing.
    cpu_info = Path("/proc/cpuinfo")
    if cpu_info.exists():
        with cpu_info.open() as lines:
            for line in lines:
                if match := re.match(r"model name\s*:\s*(.+)", line):
                    return match[1]
    return platform.processor() or platform.machine()
