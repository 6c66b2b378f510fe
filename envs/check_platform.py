"""Exit with one line if the pinned wheels cannot be installed here. `make setup` runs this.

It must work on old Python versions, with the standard library alone.
"""

import platform
import sys

MIN_MACOS = (15,)
MIN_GLIBC = {"x86_64": (2, 28), "aarch64": (2, 35)}


def parse_version(text):
    """Return the numbers of a version such as 2.28."""
    return tuple(int(part) for part in text.split(".") if part.isdigit())


def find_problem(python_version, system, machine, system_version):
    """Return what is unsupported, or None. `system_version` is that of macOS or of glibc."""
    if not (3, 11) <= python_version < (3, 14):
        return "Python 3.11, 3.12 or 3.13 is needed: make PYTHON=python3.13"
    if system == "Darwin" and machine != "arm64":
        return "torch has no build for Intel Macs. On Apple silicon, use an arm64 Python."
    if system == "Darwin" and parse_version(system_version) < MIN_MACOS:
        return f"macOS 15 or later is needed; this is {system_version}."
    if system == "Linux" and machine not in MIN_GLIBC:
        return f"An x86_64 or aarch64 processor is needed; this is {machine}."
    if system == "Linux" and parse_version(system_version) < MIN_GLIBC[machine]:
        required = ".".join(map(str, MIN_GLIBC[machine]))
        installed = system_version or "another C library"
        return f"glibc {required} or later is needed; this system has {installed}. Use a container."
    return None


if __name__ == "__main__":
    libc_name, libc_version = platform.libc_ver()
    glibc_version = libc_version if libc_name == "glibc" else ""
    sys.exit(
        find_problem(
            python_version=sys.version_info[:2],
            system=platform.system(),
            machine=platform.machine(),
            system_version=platform.mac_ver()[0] or glibc_version,
        )
    )
