"""Find the git commit that this copy of fundusflow was checked out or installed from."""

import json
import subprocess
from importlib import metadata
from typing import NamedTuple

from fundusflow.common.layout import PACKAGE, ROOT


class Commit(NamedTuple):
    """A commit's hash, and whether the workflow's files differ from it. None means unknown."""

    sha: str | None = None
    is_modified: bool | None = None


def find_commit() -> Commit:
    """Return the commit of a git checkout, or of an installation from a git URL."""
    if (ROOT / ".git").exists():
        try:
            sha = _run_git("rev-parse", "HEAD")
            changes = _run_git("status", "--porcelain", "--", "Snakefile", "workflow")
        except (OSError, subprocess.SubprocessError):
            return Commit()
        return Commit(sha, is_modified=bool(changes))
    for distribution in metadata.distributions(name="fundusflow", path=[str(PACKAGE.parent)]):
        origin = json.loads(distribution.read_text("direct_url.json") or "{}")
        return Commit(origin.get("vcs_info", {}).get("commit_id"))
    return Commit()


def _run_git(*arguments: str) -> str:
    command = ["git", "--no-optional-locks", "-C", str(ROOT), *arguments]
    process = subprocess.run(command, capture_output=True, text=True, check=True, timeout=30)
    return process.stdout.strip()
