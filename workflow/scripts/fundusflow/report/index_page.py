"""The index step: list every study's question and answer on one page."""

from pathlib import Path
from urllib.parse import quote

from fundusflow.common.errors import UserError
from fundusflow.common.files import compute_sha256
from fundusflow.evaluation.ranking import get_winner
from fundusflow.evaluation.table_files import read_statistics_table
from fundusflow.provenance.record import Provenance, read_provenance
from fundusflow.report.page import Link, Section, Table, Text, build_section, write_page
from fundusflow.scoring.targets import Target
from fundusflow.scoring.wording import REFERRAL, format_metric_title, get_referral_auc_name

_CURRENT_CAPTION = (
    "Each study's winner, for the decision to refer. Sensitivity is the share of diseased eyes"
    " that it refers, and specificity the share of the others that it does not. Compare figures"
    " only between studies with the same target and the same version of the data."
)
_EARLIER_CAPTION = (
    "The config of the last run does not have these studies. They were removed from it, or another"
    " config made them. They are not updated when the data or the code changes."
)


def write_index(
    leaderboards: list[Path], provenances: list[Path], current_reports: list[Path], page: Path
) -> None:
    """Write the page. Studies without a report in `current_reports` are listed separately."""
    current_studies = {report.parent.name for report in current_reports}
    current_rows: list[dict[str, object]] = []
    earlier_rows: list[dict[str, object]] = []
    answers = []
    for leaderboard, provenance_path in zip(leaderboards, provenances, strict=True):
        study = leaderboard.parent.name
        link = Link(study, f"studies/{quote(study)}/report.html")
        rows = current_rows if study in current_studies else earlier_rows
        provenance = _read_if_finished(provenance_path, leaderboard)
        if provenance is None:
            rows.append({"Study": link, "Winner": "Unfinished or damaged: run it again"})
            continue
        rows.append({"Study": link} | _summarise_study(provenance, leaderboard))
        if study in current_studies:
            answers.append(_quote_answer(provenance, link))
    winners = build_section("Winners", [Table("studies", _CURRENT_CAPTION, current_rows)])
    earlier = build_section(
        "Not in this config", [Table("earlier", _EARLIER_CAPTION, earlier_rows)]
    )
    write_page(page, "Studies", "", [winners, *answers, earlier])


def _read_if_finished(provenance_path: Path, leaderboard: Path) -> Provenance | None:
    """Return None for a damaged or partly rerun study, which must not stop another config's run."""
    try:
        provenance = read_provenance(provenance_path.parent)
    except UserError:
        return None
    is_finished = provenance.study_files.get(leaderboard.name) == compute_sha256(leaderboard)
    return provenance if is_finished else None


def _summarise_study(provenance: Provenance, leaderboard_path: Path) -> dict[str, object]:
    settings = provenance.settings["study"]
    target = Target.model_validate(settings["target"])
    leaderboard = read_statistics_table(leaderboard_path)
    winner = leaderboard[leaderboard["model"] == get_winner(leaderboard)].iloc[0]
    return {
        "Data": ", ".join(_describe_dataset(provenance, name) for name in settings["dataset"]),
        "Target": target.title,
        "Winner": winner["model"],
        **{format_metric_title(metric): winner.get(metric) for metric in REFERRAL},
        "AUC": winner.get(get_referral_auc_name(target)),
    }


def _describe_dataset(provenance: Provenance, name: str) -> str:
    """Return the name with a version: the checksum of the manifest, which lists every label."""
    checksum = provenance.files.get(f"datasets/{name}/manifest.csv")
    return f"{name} (version {checksum[:6] if checksum else 'unknown'})"


def _quote_answer(provenance: Provenance, link: Link) -> Section:
    """Quote the report's first screen. Release 0.2.0 did not record it."""
    answer = Section(f"Study: {link.text}")
    for job in provenance.jobs:
        if "answer" in job["notes"]:
            answer.blocks.append(Text(job["notes"]["question"], "question"))
            answer.blocks += [Text(words, style) for words, style in job["notes"]["answer"]]
            answer.blocks.append(Text("The evidence is in", link=Link("its report", link.target)))
    return answer
