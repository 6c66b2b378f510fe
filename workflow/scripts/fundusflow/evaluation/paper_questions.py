"""paper_questions.csv: the questions of the recipe's paper, answered on the study's own data."""

from dataclasses import asdict
from fnmatch import fnmatchcase
from itertools import combinations

import numpy as np
import pandas as pd

from fundusflow.evaluation.differences import DIFFERENCE_COLUMNS, PairedTests
from fundusflow.evaluation.published import Question
from fundusflow.evaluation.settings import AnalysisSettings
from fundusflow.evaluation.study_analysis import StudyAnalysis

_COLUMNS = [
    *("question", "published_first", "measured_first", "compared_with"),
    *DIFFERENCE_COLUMNS,
    *("pair_count", "p_adjusted"),
]


def tabulate_paper_questions(analysis: StudyAnalysis) -> pd.DataFrame:
    """Return a row for each question. It has no answer if the study has fewer than two groups."""
    records = []
    for question in analysis.settings.paper.questions:
        names = {"question": question.text, "published_first": question.published}
        records.append(names | _answer_question(analysis, question))
    return pd.DataFrame(records, columns=_COLUMNS)


def _answer_question(analysis: StudyAnalysis, question: Question) -> dict[str, object]:
    """Test the first group against the paper's first, or else against the second group."""
    group_by_model = {}
    for model in analysis.list_contenders(analysis.own_set):
        group = _get_group(model, question, analysis.settings)
        if group and fnmatchcase(model, question.among):
            group_by_model[model] = group
    if len(set(group_by_model.values())) < 2:
        return {}
    best_model_by_group: dict[str, str] = {}
    for model in analysis.ranking.rank(list(group_by_model))["model"]:
        best_model_by_group.setdefault(group_by_model[model], model)
    first_group, *other_groups = best_model_by_group
    other_group = question.published if question.published in other_groups else other_groups[0]
    model, reference = best_model_by_group[first_group], best_model_by_group[other_group]
    metric = analysis.settings.ranking.metric
    difference = PairedTests(analysis.own_set, metric).compare(model, reference)
    # The results chose this pair, so Bonferroni's adjustment counts every pair they could choose.
    pair_count = sum(first != second for first, second in combinations(group_by_model.values(), 2))
    return {
        "measured_first": first_group,
        "compared_with": other_group,
        "model": model,
        "reference": reference,
        "metric": metric,
        **asdict(difference),
        "pair_count": pair_count,
        "p_adjusted": float(np.minimum(difference.p * pair_count, 1)),
    }


def _get_group(model: str, question: Question, settings: AnalysisSettings) -> str | None:
    """Return the group that `model` competes for, or None if it belongs to no group."""
    if question.group_by == "model":
        return model
    if question.group_by == "preprocess":
        return model.partition("@")[2] or None
    if model in settings.hybrids:
        backbone, classifier = settings.hybrids[model]
        backbone = backbone.partition("@")[0]
        groups = {"backbone": backbone, "classifier": classifier, "family": "hybrid"}
        return groups[question.group_by]
    return "end-to-end" if question.group_by == "family" and model in settings.networks else None
