"""A Mamdani system on four statistics of the feature vector."""

import numpy as np

from fundusflow.classifiers import base
from fundusflow.classifiers.spec import ClassifierSpec
from fundusflow.common.arrays import Array
from fundusflow.fuzzy import mamdani
from fundusflow.fuzzy.rulebook import Rulebook, parse_rulebook
from fundusflow.splits.folds import select_holdout_rows

_MAX_TUNING_ROWS = 2000
_HELD_OUT_FRACTION = 0.25
_SHOWN_RULE_COUNT = 3
_STAGE_UNITS_PER_GRADE = 25


def fit_fuzzy(training_set: base.TrainingSet, params: base.Params, seed: int) -> base.FitResult:
    """Fit the system. `params` has the text of the `rules`, and the flags `tune`, `learn_rules`."""
    from fundusflow.fuzzy import tuning

    # Systems tuned on different rows put their stages on different scales. So a single system is
    # tuned, and is calibrated on rows that tuning excluded.
    is_held_out = select_holdout_rows(
        training_set.group, training_set.truth, _HELD_OUT_FRACTION, seed
    )
    # Kappa already weights the rare grades, so the rows that balance the classes are not used.
    rows = np.flatnonzero(~is_held_out & training_set.is_original)
    rows = np.random.default_rng(seed).permutation(rows)[:_MAX_TUNING_ROWS]
    statistics = mamdani.compute_statistics(training_set.features)
    grades = training_set.grade[rows]

    rulebook = parse_rulebook(params["rules"])
    rulebook = tuning.fit_ranges(rulebook, statistics[rows], grades, orient=params["tune"])
    inputs = mamdani.scale_statistics(rulebook, statistics[rows])
    if params["learn_rules"]:
        rulebook = tuning.learn_rules(rulebook, inputs, grades)
    if params["tune"]:
        rulebook = tuning.tune_memberships(rulebook, inputs, grades)

    class_of_grade = np.array(training_set.target.class_of_grade)
    is_scored = is_held_out & training_set.is_original
    output = _classify(rulebook, class_of_grade, statistics[is_scored])
    return base.FitResult(
        {"rulebook": base.encode_text(rulebook.to_yaml()), "class_of_grade": class_of_grade},
        held_out=base.HeldOut(output.logits, training_set.truth[is_scored]),
        hyperparameters={"tune": params["tune"], "learn_rules": params["learn_rules"]},
    )


def apply_fuzzy(state: base.State, features: Array) -> base.ClassifierOutput:
    """Classify by the stage, and add the columns `stage` and `rules`."""
    rulebook = parse_rulebook(format_rules(state))
    return _classify(rulebook, state["class_of_grade"], mamdani.compute_statistics(features))


def format_rules(state: base.State) -> str:
    """Return the tuned system as the text of a rule file."""
    return base.decode_text(state["rulebook"])


def _classify(
    rulebook: Rulebook, class_of_grade: Array, statistics: Array
) -> base.ClassifierOutput:
    strengths = mamdani.compute_strengths(rulebook, mamdani.scale_statistics(rulebook, statistics))
    stages = mamdani.compute_stages(rulebook, strengths)
    rule_texts = [str(rule) for rule in rulebook.rules]
    explanations = [_format_strongest_rules(rule_texts, column) for column in strengths.T]
    return base.ClassifierOutput(
        class_of_grade[mamdani.assign_grades(rulebook, stages)],
        np.outer(stages / _STAGE_UNITS_PER_GRADE, np.arange(class_of_grade.max() + 1)),
        extras={"stage": stages.round(2), "rules": np.array(explanations, object)},
    )


def _format_strongest_rules(rule_texts: list[str], strengths: Array) -> str:
    strongest = np.argsort(-strengths, kind="stable")[:_SHOWN_RULE_COUNT]
    fired = [index for index in strongest if strengths[index] > 0]
    return "; ".join(f"{rule_texts[index]} ({strengths[index]:.2f})" for index in fired)


SPEC = ClassifierSpec(
    fit=fit_fuzzy, apply=apply_fuzzy, format_rules=format_rules, is_fuzzy_system=True
)
