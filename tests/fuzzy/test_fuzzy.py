import operator
from dataclasses import replace
from functools import reduce

import numpy as np
import pytest
import skfuzzy
from skfuzzy import control

from fundusflow.common.errors import UserError
from fundusflow.fitting.fit import fit_head
from fundusflow.fitting.settings import Classifier
from fundusflow.fuzzy import mamdani
from fundusflow.fuzzy.rulebook import DEFAULT_FILE, INPUTS, Rule, parse_rulebook
from fundusflow.scoring.metrics import compute_quadratic_kappa, count_confusion
from helpers import make_training_set

DEFAULT = DEFAULT_FILE.read_text()


def make_random_rulebook(generator):
    def make_partition(names):
        edges = np.sort(generator.choice(np.arange(4, 97, 2), 2 * len(names) - 2, replace=False))
        edges = [0, 0, *edges.tolist(), 100, 100]
        return {name: edges[2 * index : 2 * index + 4] for index, name in enumerate(names)}

    rulebook = parse_rulebook(DEFAULT)
    levels = ["low", "average", "high"]
    conditions = [(("mean", level),) for level in levels]
    for _ in range(8):
        names = generator.choice(INPUTS, generator.integers(1, 5), replace=False)
        conditions.append(tuple((str(name), str(generator.choice(levels))) for name in names))
    stages = generator.permutation(list(rulebook.stage) * 3).tolist()
    stages[:5] = rulebook.stage  # skfuzzy fails on arrays if a stage has no rule.
    rules = [Rule(clauses, stage) for clauses, stage in zip(conditions, stages, strict=False)]
    inputs = {name: make_partition(levels) for name in INPUTS}
    return replace(rulebook, inputs=inputs, stage=make_partition(list(rulebook.stage)), rules=rules)


def compute_skfuzzy_stages(rulebook, inputs):
    universe = np.linspace(0, 100, 201)
    variables = {name: control.Antecedent(universe, name) for name in INPUTS}
    variables["stage"] = control.Consequent(universe, "stage")
    for name, sets in (rulebook.inputs | {"stage": rulebook.stage}).items():
        for level, corners in sets.items():
            variables[name][level] = skfuzzy.trapmf(universe, corners)
    rules = [
        control.Rule(
            reduce(operator.and_, (variables[name][level] for name, level in rule.conditions)),
            variables["stage"][rule.stage],
        )
        for rule in rulebook.rules
    ]
    simulation = control.ControlSystemSimulation(control.ControlSystem(rules))
    for name in {name for rule in rulebook.rules for name, _ in rule.conditions}:
        simulation.input[name] = inputs[:, INPUTS.index(name)]
    simulation.compute()
    return simulation.output["stage"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("seed", range(8))
def test_stages_agree_with_skfuzzy_control(seed):
    generator = np.random.default_rng(seed)
    rulebook = make_random_rulebook(generator)
    inputs = generator.uniform(0, 100, (40, 4))
    actual = mamdani.compute_stages(rulebook, mamdani.compute_strengths(rulebook, inputs))
    assert actual == pytest.approx(compute_skfuzzy_stages(rulebook, inputs), abs=0.1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("  - if mean is average and spread is average then moderate\n", "", "no rule fires when"),
        ("if maximum is low", "if maximun is low", "rule 10 .*Did you mean 'maximum'"),
        ("then mild", "then mlid", "Did you mean 'mild'"),
        ("low and spread", "low or spread", "write two rules"),
        ("[15, 25, 35, 45]", "[15, 35, 25, 45]", "stage.mild should be four rising numbers"),
    ],
)
def test_invalid_rule_file_is_rejected(old, new, message):
    with pytest.raises(UserError, match=f"rules.yaml: .*{message}"):
        parse_rulebook(DEFAULT.replace(old, new, 1), "rules.yaml")


@pytest.mark.parametrize("learn", [False, True])
def test_tuning_helps_on_new_data_and_is_written_as_a_rule_file(learn):
    train, test = (make_training_set(300, seed=seed, signal=-0.5) for seed in (0, 1))

    def fit_and_predict(rules, tune, learn_rules):
        params = {"rules": rules, "tune": tune, "learn_rules": learn_rules}
        head = fit_head(Classifier(name="fuzzy", params=params), train, 0).head
        return head.state["rulebook"].tobytes().decode(), head.predict_batch(test.features)

    written, tuned = fit_and_predict(DEFAULT, True, learn)
    untuned = fit_and_predict(DEFAULT, False, False)[1]
    kappas = [
        compute_quadratic_kappa(count_confusion(test.truth, columns["predicted"], 5))[0]
        for columns in (untuned, tuned)
    ]
    assert kappas[0] < 0.7 < kappas[1]
    assert list(fit_and_predict(written, False, False)[1]["stage"]) == list(tuned["stage"])
    assert tuned["rules"][0].startswith("if m")
