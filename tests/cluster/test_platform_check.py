"""What `make setup` refuses before it installs anything."""

import runpy
import sys

import pytest

from helpers import ROOT, run_command

SCRIPT = ROOT / "envs" / "check_platform.py"


@pytest.mark.parametrize(
    ("system", "machine", "version", "message"),
    [
        ("Linux", "x86_64", "2.28", None),
        ("Linux", "x86_64", "2.17", "glibc 2.28"),
        ("Linux", "x86_64", "", "another C library"),
        ("Linux", "aarch64", "2.34", "glibc 2.35"),
        ("Linux", "ppc64le", "2.39", "ppc64le"),
        ("Darwin", "arm64", "15.1", None),
        ("Darwin", "arm64", "14.7", "macOS 15"),
        ("Darwin", "x86_64", "15.1", "Intel"),
    ],
)
def test_platforms_without_wheels_are_reported(system, machine, version, message):
    problem = runpy.run_path(str(SCRIPT))["find_problem"]((3, 12), system, machine, version)
    assert message in problem if message else problem is None


def test_current_platform_is_supported(tmp_path):
    assert run_command([sys.executable, SCRIPT], tmp_path) == ""
