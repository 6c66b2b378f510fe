"""The statistics step: compute every table of a study from its predictions.

`TABLES` lists them. Each is a deterministic function of the study's own files and of the settings
in its statistics.json, so `recompute_tables` can check a finished study wherever it is.
"""

from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd

from fundusflow.common.errors import prefix_errors
from fundusflow.datasets.columns import find_column
from fundusflow.evaluation import curves, differences, readers, subgroups
from fundusflow.evaluation.confounders import score_confounders
from fundusflow.evaluation.evaluation_set import EvaluationSet
from fundusflow.evaluation.metric_tables import Predictions, compute_metrics_by, summarize_folds
from fundusflow.evaluation.misclassifications import list_misclassifications
from fundusflow.evaluation.paper_questions import tabulate_paper_questions
from fundusflow.evaluation.replication import tabulate_replication, tabulate_stage_clusters
from fundusflow.evaluation.screening import summarize_screening
from fundusflow.evaluation.settings import AnalysisSettings
from fundusflow.evaluation.study_analysis import AnalysisInputs, StudyAnalysis
from fundusflow.evaluation.training_overlap import OVERLAP_COLUMNS
from fundusflow.evaluation.units import (
    aggregate_to_unit,
    join_image_metadata,
    list_available_units,
)
from fundusflow.scoring.wording import REFERRAL, get_referral_auc_name
from fundusflow.tables.csv_files import write_table

SETTINGS_FILE = "statistics.json"
MAX_CURVE_MODELS = 4


def tabulate_fold_metrics(analysis: StudyAnalysis) -> pd.DataFrame:
    """Return every metric by model and fold."""
    return analysis.own_set.fold_metrics


def tabulate_fold_summary(analysis: StudyAnalysis) -> pd.DataFrame:
    """Return each metric's mean and spread over the folds."""
    return summarize_folds(analysis.own_set.fold_metrics)


def tabulate_leaderboard(analysis: StudyAnalysis) -> pd.DataFrame:
    """Return the ranked models with their pooled metrics."""
    return analysis.leaderboard


def tabulate_selection(analysis: StudyAnalysis) -> pd.DataFrame:
    """Return the hybrids' selection in stages."""
    return analysis.selection


def tabulate_clusters(analysis: StudyAnalysis) -> pd.DataFrame:
    """Return the Scott-Knott clusters of the means over folds, under two designs."""
    return analysis.ranking.tabulate_clusters()


def tabulate_selection_bias(analysis: StudyAnalysis) -> pd.DataFrame:
    """Return the winner's ranking metric, corrected for its selection among several models."""
    winner, *others = analysis.list_contenders(analysis.own_set)
    metric, records = analysis.settings.ranking.metric, []
    if others:
        value = analysis.own_set.pooled_metrics[metric][winner]
        records.append([winner, metric, value, analysis.ranking.estimate_corrected_metric()])
    return pd.DataFrame(records, columns=["model", "metric", "value", "corrected_value"])


def tabulate_estimates(analysis: StudyAnalysis) -> pd.DataFrame:
    """Return every pooled metric with its interval, for each set of test data and model."""
    records = []
    for evaluation_set in analysis.evaluation_sets:
        for model in analysis.list_models(evaluation_set):
            for metric, estimate in evaluation_set.estimate_metrics(model).items():
                names = evaluation_set.get_key_columns() | {"model": model, "metric": metric}
                numbers = {"value": estimate.value, "low": estimate.low, "high": estimate.high}
                records.append(names | numbers)
    return pd.DataFrame(records)


def tabulate_comparisons(analysis: StudyAnalysis) -> pd.DataFrame:
    """Return the tests against the study's `reference`, on each set that it was tested on."""
    reference, metric = analysis.settings.reference, analysis.settings.ranking.metric
    tables = []
    for evaluation_set in analysis.evaluation_sets:
        if reference and reference in evaluation_set.rows_by_model:
            table = differences.compare_with_reference(evaluation_set, reference, metric)
            tables.append(table.assign(**evaluation_set.get_key_columns()))
    columns = [*differences.DIFFERENCE_COLUMNS, "p_adjusted", "dataset", "analysis_unit"]
    return _concatenate(tables, columns)


def tabulate_differences(analysis: StudyAnalysis) -> pd.DataFrame:
    """Return the descriptive paired differences that the report shows, with unadjusted p."""
    settings, tables = analysis.settings, []
    metrics = [
        settings.ranking.metric,
        get_referral_auc_name(settings.target),
        *REFERRAL,
        "accuracy",
        "qwk",
    ]
    for evaluation_set in analysis.evaluation_sets:
        for purpose, pairs in _list_model_pairs(analysis, evaluation_set).items():
            table = differences.tabulate_differences(evaluation_set, pairs, metrics)
            tables.append(table.assign(purpose=purpose, **evaluation_set.get_key_columns()))
    columns = ["dataset", "analysis_unit", "purpose", *differences.DIFFERENCE_COLUMNS]
    return _concatenate(tables, columns)


def tabulate_screening(analysis: StudyAnalysis) -> pd.DataFrame:
    """Return each model's 2x2 table, for each set of test data and each unit that it has.

    A set's own unit of analysis comes first.
    """
    settings, records = analysis.settings, []
    for evaluation_set in analysis.evaluation_sets:
        image_rows, repeats = evaluation_set.image_rows, evaluation_set.shape.repeats
        for unit in dict.fromkeys(
            [evaluation_set.analysis_unit, *list_available_units(image_rows)]
        ):
            by_model = aggregate_to_unit(image_rows, unit, settings.target).groupby("model")
            for model in analysis.list_models(evaluation_set):
                names = {
                    "model": model,
                    "dataset": evaluation_set.name,
                    "kind": evaluation_set.kind,
                    "analysis_unit": unit,
                }
                rows = by_model.get_group(model)
                numbers = summarize_screening(rows, settings.target, settings.prevalence, repeats)
                records.append(names | numbers)
    return pd.DataFrame(records)


def tabulate_subgroups(analysis: StudyAnalysis) -> pd.DataFrame:
    """Return every model's rates by the study's `subgroups`, or else the best's by each column."""
    records: list[dict[str, object]] = []
    for evaluation_set in analysis.evaluation_sets:
        images = analysis.select_images(evaluation_set.image_rows)
        models = analysis.list_contenders(evaluation_set)
        if analysis.settings.subgroups:
            with prefix_errors("subgroups: "):
                levels_by_column = {
                    subgroup.column: subgroups.assign_requested_levels(images, subgroup)
                    for subgroup in analysis.settings.subgroups
                }
        else:
            models, levels_by_column = models[:1], subgroups.assign_automatic_levels(images)
        for column, levels in levels_by_column.items():
            if (levels == subgroups.UNKNOWN_LEVEL).all():
                continue
            levels_by_image = levels.set_axis(images["image_id"])
            for model in models:
                level_records = subgroups.summarize_levels(evaluation_set, model, levels_by_image)
                records += [record | {"column": column} for record in level_records]
    return pd.DataFrame(records, columns=subgroups.SUBGROUP_COLUMNS)


def tabulate_sites(analysis: StudyAnalysis) -> pd.DataFrame:
    """Return the winner's rates on each value that `split.by` left out in turn."""
    records = []
    if "test_value" in analysis.splits:
        tested = analysis.splits[analysis.splits["role"] == "test"].drop_duplicates("image_id")
        sites = tested.set_index("image_id")["test_value"].astype("category")
        winner = analysis.list_contenders(analysis.own_set)[0]
        records = list(subgroups.summarize_levels(analysis.own_set, winner, sites))
    return pd.DataFrame(records, columns=subgroups.SUBGROUP_COLUMNS).drop(columns="column")


def tabulate_readers(analysis: StudyAnalysis) -> pd.DataFrame:
    """Return each reader against the reference and the best model, on each set that they graded."""
    records = []
    for reader in analysis.settings.readers:
        with prefix_errors("readers: "):
            classes = readers.parse_reader_classes(
                analysis.cohort, reader, analysis.settings.target
            )
        for evaluation_set in analysis.evaluation_sets:
            best_model = analysis.list_contenders(evaluation_set)[0]
            if record := readers.compare_reader(evaluation_set, best_model, classes):
                records.append(record | {"reader": reader})
    return pd.DataFrame(records, columns=readers.READER_COLUMNS)


def tabulate_curves(analysis: StudyAnalysis) -> pd.DataFrame:
    """Return the leading models' curves on each set of test data."""
    prevalence = analysis.settings.prevalence
    tables = _tabulate_leaders(analysis, lambda rows: curves.tabulate_curves(rows, prevalence))
    return _concatenate(tables, ["dataset", "analysis_unit", "model", *curves.CURVE_COLUMNS])


def tabulate_confusion(analysis: StudyAnalysis) -> pd.DataFrame:
    """Return the models' confusion matrices on each set of test data."""
    tables = _tabulate_leaders(analysis, curves.tabulate_confusion, max_model_count=None)
    return _concatenate(tables, ["dataset", "analysis_unit", "model", *curves.CONFUSION_COLUMNS])


def tabulate_protocol_metrics(analysis: StudyAnalysis) -> pd.DataFrame:
    """Return the pooled metrics of the learning curve and the leakage audit.

    The flawed protocols divide a patient's images between folds, so they are scored by image. The
    rows of the protocol `study` give the study's own split in the same way.
    """
    target, own_set = analysis.settings.target, analysis.own_set
    runs = {"study": (own_set.image_rows, "image")}
    for protocol, predictions in analysis.screened_protocols.groupby("protocol"):
        if str(protocol).startswith("fraction_"):
            image_rows = join_image_metadata(predictions, analysis.cohort)
            rows = aggregate_to_unit(image_rows, own_set.analysis_unit, target)
            runs[str(protocol)] = (rows, own_set.analysis_unit)
        elif protocol != "official":
            runs[str(protocol)] = (predictions, "image")
    tables = [
        compute_metrics_by(rows, ["model"], target).assign(protocol=protocol, analysis_unit=unit)
        for protocol, (rows, unit) in runs.items()
    ]
    return _concatenate(tables, ["protocol", "analysis_unit", "model", *own_set.pooled_metrics])


def tabulate_confounders(analysis: StudyAnalysis) -> pd.DataFrame:
    """Return how well each column, and the images' size and look, predict referral."""
    own_set, cohort, settings = analysis.own_set, analysis.cohort, analysis.settings
    with prefix_errors("readers: "):
        reader_columns = [find_column(reader, cohort.columns) for reader in settings.readers]
    table = score_confounders(
        model_rows=own_set.select_images(analysis.list_contenders(own_set)[0]),
        cohort=cohort,
        splits=analysis.splits,
        target=settings.target,
        aggregate_rows=lambda rows: aggregate_to_unit(rows, own_set.analysis_unit, settings.target),
        ignored_columns=reader_columns,
    )
    return table.assign(analysis_unit=own_set.analysis_unit)


def tabulate_misclassifications(analysis: StudyAnalysis) -> pd.DataFrame:
    """Return the study's own misclassified images, with the likeliest label errors first."""
    return list_misclassifications(
        predictions=analysis.own_set.image_rows,
        cohort=analysis.cohort,
        ranked_models=analysis.list_contenders(analysis.own_set),
        class_count=len(analysis.settings.target.classes),
    )


def tabulate_training_overlap(analysis: StudyAnalysis) -> pd.DataFrame:
    """Return what was excluded from each set because a bundled backbone was trained on it."""
    records = []
    for screened in analysis.screened_sets:
        for overlap in screened.overlaps:
            records.append(
                {
                    "dataset": screened.name,
                    "kind": screened.kind,
                    "backbone": overlap.backbone,
                    "image_count": overlap.image_count,
                    "seen_count": len(overlap.seen_image_ids),
                    "action": overlap.action,
                    "models": ", ".join(overlap.models),
                }
            )
    return pd.DataFrame(records, columns=OVERLAP_COLUMNS)


TABLES: dict[str, Callable[[StudyAnalysis], pd.DataFrame]] = {
    "metrics.csv": tabulate_fold_metrics,
    "fold_summary.csv": tabulate_fold_summary,
    "leaderboard.csv": tabulate_leaderboard,
    "selection.csv": tabulate_selection,
    "clusters.csv": tabulate_clusters,
    "selection_bias.csv": tabulate_selection_bias,
    "estimates.csv": tabulate_estimates,
    "comparisons.csv": tabulate_comparisons,
    "differences.csv": tabulate_differences,
    "screening.csv": tabulate_screening,
    "subgroups.csv": tabulate_subgroups,
    "sites.csv": tabulate_sites,
    "readers.csv": tabulate_readers,
    "curves.csv": tabulate_curves,
    "confusion.csv": tabulate_confusion,
    "protocol_metrics.csv": tabulate_protocol_metrics,
    "confounders.csv": tabulate_confounders,
    "misclassifications.csv": tabulate_misclassifications,
    "training_overlap.csv": tabulate_training_overlap,
    "stage_clusters.csv": tabulate_stage_clusters,
    "replication.csv": tabulate_replication,
    "paper_questions.csv": tabulate_paper_questions,
}


def write_statistics(
    inputs: AnalysisInputs, settings: AnalysisSettings, outputs: dict[str, Path]
) -> None:
    """Write each of `TABLES`, and `settings`. `outputs` is keyed by name without the extension."""
    analysis = StudyAnalysis(inputs, settings)
    for file_name, tabulate in TABLES.items():
        write_table(tabulate(analysis), outputs[Path(file_name).stem])
    outputs[Path(SETTINGS_FILE).stem].write_text(settings.model_dump_json(indent=2) + "\n", "utf-8")


def recompute_tables(study_directory: Path) -> dict[str, pd.DataFrame]:
    """Compute each of `TABLES` again from a finished study's predictions and settings."""
    settings = AnalysisSettings.model_validate_json((study_directory / SETTINGS_FILE).read_bytes())
    analysis = StudyAnalysis(AnalysisInputs.from_directory(study_directory), settings)
    return {name: tabulate(analysis) for name, tabulate in TABLES.items()}


def _list_model_pairs(
    analysis: StudyAnalysis, evaluation_set: EvaluationSet
) -> dict[str, list[tuple[str, str]]]:
    """Return pairs of a model and its reference, by the purpose of comparing them."""
    models = analysis.list_models(evaluation_set)
    best_model = analysis.list_contenders(evaluation_set)[0]
    preprocessing_pairs, fuzzy_pairs = [], []
    for model in sorted(models):
        stem, separator, preprocess = model.rpartition("@")
        if separator and preprocess in analysis.settings.preprocess[1:]:
            preprocessing_pairs.append((model, f"{stem}@{analysis.settings.preprocess[0]}"))
        if "+finetune+fuzzy" in model:
            fuzzy_pairs.append((model, model.replace("+finetune+fuzzy", "+finetune")))
    pairs_by_purpose = {
        "winner": [(model, best_model) for model in models if model != best_model],
        "preprocessing": preprocessing_pairs,
        "fuzzy": fuzzy_pairs,
    }
    return {
        purpose: [(model, reference) for model, reference in pairs if reference in models]
        for purpose, pairs in pairs_by_purpose.items()
    }


def _tabulate_leaders(
    analysis: StudyAnalysis,
    tabulate: Callable[[Predictions], pd.DataFrame],
    max_model_count: int | None = MAX_CURVE_MODELS,
) -> list[pd.DataFrame]:
    tables = []
    for evaluation_set in analysis.evaluation_sets:
        for model in analysis.list_contenders(evaluation_set)[:max_model_count]:
            rows = evaluation_set.rows_by_model[model]
            table = tabulate(Predictions.from_rows(rows, evaluation_set.target))
            tables.append(table.assign(model=model, **evaluation_set.get_key_columns()))
    return tables


def _concatenate(tables: Iterable[pd.DataFrame], columns: list[str]) -> pd.DataFrame:
    """Join `tables`. The result has `columns` even if it has no rows."""
    filled_tables = [table[columns] for table in tables if len(table)]
    return pd.concat(filled_tables) if filled_tables else pd.DataFrame(columns=columns)
