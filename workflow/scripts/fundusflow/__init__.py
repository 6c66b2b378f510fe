"""Compare diabetic retinopathy graders without leaks, and use the winner.

from fundusflow import load_study
from fundusflow.models import Model
"""

from typing import Any

__version__ = "0.3.0"


def __getattr__(name: str) -> Any:
    """Import `load_study` on first use, so that `import fundusflow` does not import pandas."""
    if name == "load_study":
        from fundusflow.study_results import load_study

        return load_study
    raise AttributeError(f"module 'fundusflow' has no attribute '{name}'")
