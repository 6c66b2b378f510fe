"""Where a resumable job keeps its checkpoint, which shows the executor that it made progress."""

from pathlib import Path


def get_checkpoint_path(output: Path) -> Path:
    """Return the path of the checkpoint of the job that writes `output`."""
    return output.with_name("checkpoint.pt")
