"""The result of verifying one study."""

from dataclasses import dataclass, field


@dataclass
class Findings:
    """What the checks found. File names are relative to the study's directory."""

    problems: list[str] = field(default_factory=list)
    """Each starts with the path of the file that fails. The study is verified if there is none."""
    notes: list[str] = field(default_factory=list)
    """Changes to the original data that do not affect the study, such as appended labels."""
    not_checked: list[str] = field(default_factory=list)
    """What could not be checked, with the reason."""
    checksummed_files: set[str] = field(default_factory=set)
    recomputed_files: set[str] = field(default_factory=set)
    """The files whose whole content was derived again from the predictions."""
    recomputed_page_tables: int = 0
    """The number of tables in report.html that were derived again."""
