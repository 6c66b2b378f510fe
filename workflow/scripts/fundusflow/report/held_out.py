"""Say whether the held-out test set is untouched, or how many models have been tested on it."""

from collections.abc import Iterator

from fundusflow.provenance.history import read_scored_models
from fundusflow.report.page import Text
from fundusflow.report.results import Results
from fundusflow.splits.held_out import HELD_OUT_DATASET, HELD_OUT_REASON


def count_held_out_images(results: Results) -> int:
    """Return the number of images in the held-out test set, with or without a label."""
    return int((results.use.left_out["reason"] == HELD_OUT_REASON).sum())


def count_tested_models(results: Results) -> int:
    """Return the number of different models that any run has tested on the held-out patients."""
    scored_models = read_scored_models(results.files.scored_models).get(HELD_OUT_DATASET)
    return scored_models.model_count if scored_models else 0


def describe_held_out_use(results: Results) -> Iterator[Text]:
    """Yield the first screen's sentences on the held-out test set, if the study has one."""
    study = results.study
    if not study.split.test_fraction:
        return
    model_count = count_tested_models(results)
    if study.test_model:
        words = f"{study.test_model} is the only model that has been tested on the held-out set."
        if model_count > 1:
            words = (
                f"{model_count:,} different models have been tested on the held-out set, so its"
                " figures may be flattered. A paper must report that number."
            )
        if study.test_model != results.shipped:
            words += f" The model directory does not hold {study.test_model}."
        is_clean = model_count <= 1 and study.test_model == results.shipped
    else:
        words = (
            f"Another {count_held_out_images(results):,} photographs are held out, and took no part"
            " in this report. Set test_model when you have chosen one model to test on them."
        )
        if model_count:
            words += f" Models already tested on those patients: {model_count:,}."
        is_clean = not model_count
    yield Text(words, "" if is_clean else "notice")
