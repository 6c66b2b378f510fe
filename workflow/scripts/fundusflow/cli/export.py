"""`fundusflow export`: write a study as a zip for a reviewer."""

from pathlib import Path

from fundusflow.audit.study_paths import open_study
from fundusflow.common.errors import UserError
from fundusflow.export.archive import export_study


def export(study: Path, output: Path, overwrite: bool) -> int:
    """Write the archive `output`, and next to it the key to its pseudonyms."""
    if output.suffix.lower() != ".zip" or output.is_dir():
        raise UserError(f"-o {output}: give the name of a zip file, such as study.zip.")
    key_path = output.with_name(f"{output.stem}.private-key.csv")
    for path in (output, key_path):
        if path.exists() and not overwrite:
            raise UserError(
                f"{path} exists, and an archive that you have sent can only be traced with its own"
                " key. Choose another name for -o, or add --overwrite."
            )
    with open_study(study) as study_directory:
        summary = export_study(study_directory, output, key_path)
    print(f"Wrote {output}: {summary.file_count} files, verified. Send this file.")
    print(f"Wrote {key_path}: the real ids and file names. Keep it private.")
    for description, names in (
        ("Label columns that were kept, because the statistics use them", summary.kept_columns),
        ("Label columns that were left out", summary.withheld_columns),
        ("Sections of the report that were left out", summary.omitted_sections),
    ):
        if names:
            print(f"{description}: {', '.join(names)}.")
    return 0
