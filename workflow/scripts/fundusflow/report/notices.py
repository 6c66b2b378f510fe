"""What a reader must know before trusting the answer."""

from collections.abc import Iterator

from fundusflow.common.errors import format_first_items
from fundusflow.jobs.job_records import collect_lineage
from fundusflow.model_directory.reading import read_metadata
from fundusflow.report.page import Text
from fundusflow.report.results import Results
from fundusflow.scoring.baselines import BASELINES

_CHANCE_AUC = 0.5


def warn_of_synthetic_data(results: Results) -> Iterator[Text]:
    """Yield a notice if any dataset was drawn by the workflow."""
    names = [source.name for source in results.sources if source.format == "synthetic"]
    if names:
        scope = "" if len(names) == len(results.sources) else f" in {' and '.join(names)}"
        yield Text(
            f"The images are synthetic{scope}. They show how the workflow runs, and say nothing"
            " about real eyes.",
            "notice",
        )


def warn_of_missing_patients(results: Results) -> Iterator[Text]:
    """Yield a notice if any of the study's own images has no patient id."""
    images = results.own_images
    without_patient = images[images["patient"] == ""]
    if len(without_patient):
        datasets = " and ".join(sorted(set(without_patient["dataset"])))
        yield Text(
            f"No patient is known for {len(without_patient):,} of the {len(images):,} photographs,"
            f" in {datasets}. One person may then be in both training and test data, which flatters"
            " every model. If you have the ids, add a patient column.",
            "notice",
        )


def warn_of_baselines(results: Results) -> Iterator[Text]:
    """Yield a notice if the winner is not clearly better than chance and both baselines."""
    winner, ranks, test_set = results.winner, results.leaderboard["borda_rank"], results.own_set
    if higher_ranked := [name for name in BASELINES if ranks[name] < ranks[winner]]:
        yield Text(
            "A baseline that reads no retina ranks above every model:"
            f" {' and '.join(higher_ranked)}. Baselines cannot win, so the winner is the best of"
            " the rest.",
            "poor",
        )
        return
    rivals = [
        f"that of the baseline {name}, which reads no retina"
        for name in BASELINES
        if test_set.get_difference(name, winner, results.auc).high >= 0
    ]
    if test_set.get_estimate(winner, results.auc).low <= _CHANCE_AUC:
        rivals = ["chance"]
    if rivals:
        yield Text(f"This result proves little. Its AUC is not clearly above {rivals[-1]}.", "poor")


def warn_of_unusable_model(results: Results) -> Iterator[Text]:
    """Yield a notice if the shipped model's test result is too weak for it to clear anyone."""
    if results.shipped and (
        failure := read_metadata(results.files.model).describe_validation_failure()
    ):
        name = "" if results.shipped == results.winner else f", {results.shipped},"
        yield Text(f"The shipped model{name} clears nobody, because {failure}.", "poor")


def warn_of_imported_models(results: Results) -> Iterator[Text]:
    """Yield a notice for each model whose predictions came from a user's file."""
    for model in results.study.imported:
        words = (
            f"{model} was imported, so its folds could not be checked for leaks. If it was trained"
            " on any of these images or patients, its figures are too high."
        )
        job = collect_lineage([results.files.predictions])[str(results.files.predictions)]
        if unknown_ids := job["notes"].get("unknown_images", {}).get(model):
            names = (
                format_first_items(unknown_ids)
                if results.is_public
                else "provenance.json names them"
            )
            words += f" This study lacks {len(unknown_ids):,} of the images in its file: {names}."
        yield Text(words, "notice")
