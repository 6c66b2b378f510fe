"""The names in a rule, its job and its step function must agree."""

import pytest

from fundusflow.jobs.arguments import BindingError, bind_arguments


def build_folds(cohort, seed, folds, threads, split_file=None):
    raise NotImplementedError


def bind_step_arguments(**changes):
    sources = {
        "inputs": {"cohort": "cohort.csv"},
        "settings": {"seed": 1},
        "outputs": {"folds": "folds.csv"},
        "context": {"threads": 2, "reuse": True},
    }
    return bind_arguments(build_folds, **sources | changes)


def test_context_values_are_passed_only_on_request():
    assert bind_step_arguments() == {
        "cohort": "cohort.csv",
        "seed": 1,
        "folds": "folds.csv",
        "threads": 2,
    }


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"inputs": {"cohort": "a", "split_path": "b"}}, "no parameter for the input `split_path`"),
        ({"settings": {"seed": 1, "sed": 2}}, "no parameter for the setting `sed`"),
        ({"outputs": {"folds": "a", "log": "b"}}, "no parameter for the output `log`"),
        ({"settings": {"seed": 1, "cohort": 2}}, "input and the setting are both named `cohort`"),
        ({"settings": {"seed": 1, "threads": 2}}, "both named `threads`"),
        ({"settings": {}}, "no input, setting or output is named `seed`"),
    ],
)
def test_unmatched_and_colliding_names_are_errors(changes, message):
    with pytest.raises(BindingError, match=message):
        bind_step_arguments(**changes)


def test_step_can_take_all_inputs_as_one_parameter():
    def write_report(inputs, page):
        raise NotImplementedError

    arguments = bind_arguments(
        write_report, inputs={"a": 1, "b": 2}, settings={}, outputs={"page": 3}, context={}
    )
    assert arguments == {"inputs": {"a": 1, "b": 2}, "page": 3}
