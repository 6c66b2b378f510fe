"""Find the studies that a path on the command line stands for."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from fundusflow.common.errors import UserError
from fundusflow.provenance.record import FILE_NAME


@contextmanager
def open_studies(path: Path) -> Iterator[list[Path]]:
    """Yield the directories of the studies at `path`, of which there is at least one.

    `path` is a project, a results directory, a study, or an exported zip. A zip is extracted to
    a temporary directory that has the zip's name.
    """
    if not path.exists():
        raise UserError(f"{path} does not exist. Give a project, a study or an exported zip.")
    if not (path.is_file() and path.suffix.lower() == ".zip"):
        yield _find_studies(path.parent if path.is_file() else path)
        return
    with TemporaryDirectory() as temporary_directory:
        study_directory = Path(temporary_directory) / path.name
        try:
            with zipfile.ZipFile(path) as archive:
                if FILE_NAME not in archive.namelist():
                    raise UserError(
                        f"{path} is not an exported study: it has no {FILE_NAME} at its top"
                        " level. Extract it, and give the study's directory."
                    )
                archive.extractall(study_directory)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise UserError(f"{path} is damaged or incomplete ({error}).") from None
        yield [study_directory]


@contextmanager
def open_study(path: Path) -> Iterator[Path]:
    """Yield the directory of the one study at `path`. Raise `UserError` if there are several."""
    with open_studies(path) as directories:
        if len(directories) > 1:
            names = ", ".join(directory.name for directory in directories)
            raise UserError(f"{path} has several studies ({names}). Give one, as {directories[0]}.")
        yield directories[0]


def get_results_directory(study_directory: Path) -> Path | None:
    """Return the results directory that contains a study, or None for a copy elsewhere."""
    parent = study_directory.resolve().parent
    return parent.parent if parent.name == "studies" else None


def _find_studies(path: Path) -> list[Path]:
    if (path / FILE_NAME).exists() or (path / "predictions.csv").exists():
        return [path if path.name else path.resolve()]
    parents = [path / "results" / "studies", path / "studies"]
    if path.resolve().name == "studies":
        parents.append(path)
    for parent in parents:
        if directories := sorted(entry for entry in parent.glob("[!.]*") if entry.is_dir()):
            return directories
    raise UserError(
        f"{path} holds no study. Give a project, results/studies/NAME or an exported zip."
    )
