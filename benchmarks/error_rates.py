"""Print how often the statistics find a difference: `python -m benchmarks.error_rates`."""

import argparse

import numpy as np
from scipy.special import ndtr

from benchmarks import simulation
from benchmarks.simulation import DESIGNS

SIGNAL, BETTER = 1.7, 2.3
"""The distance between the classes, in standard deviations: accuracies of 80% and 87% at best."""
RUNS = {"5 folds, 3 repeats": 400, "5 folds, 10 repeats": 100}
CASES = {
    "Independent errors": (simulation.make_independent_model, SIGNAL, SIGNAL),
    "Ridge": (simulation.make_ridge_model, SIGNAL, SIGNAL),
    "Ridge, random labels": (simulation.make_ridge_model, 0, 0),
    "5 neighbours": (simulation.make_knn_model, SIGNAL, SIGNAL),
    "Erratic training": (simulation.make_unstable_model, SIGNAL, SIGNAL),
    "Power, ridge": (simulation.make_ridge_model, SIGNAL, BETTER),
}


def measure_error_rates(design, case, runs, resamples=200, models=3):
    """Return the shares of runs in which Scott-Knott splits, and in which any comparison holds."""
    learner, signal, last = CASES[case]
    generator = np.random.default_rng([list(DESIGNS).index(design), list(CASES).index(case)])
    findings = []
    for _ in range(runs):
        study = simulation.simulate(generator, design, learner, [signal] * (models - 1) + [last])
        leaderboard, comparisons = simulation.analyze(*study, resamples)
        findings.append(
            [leaderboard["cluster"].max() > 1, (comparisons["p_adjusted"] <= 0.05).any()]
        )
    return np.mean(findings, axis=0)


def measure_coverage(design, runs, resamples=200):
    """How often an accuracy's 95% interval holds the truth, known for independent errors."""
    generator = np.random.default_rng(list(DESIGNS).index(design))
    covered = []
    for _ in range(runs):
        predictions, splits = simulation.simulate(
            generator, design, simulation.make_independent_model, [SIGNAL]
        )
        evaluation_set = simulation.build_evaluation_set(predictions, splits, resamples)
        accuracy = evaluation_set.estimate_metrics("m0")["accuracy"]
        covered.append(accuracy.low <= ndtr(SIGNAL / 2) <= accuracy.high)
    return np.mean(covered)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, help="of each cell; by default 100 to 400")
    parser.add_argument("--resamples", type=int, default=200)
    parser.add_argument("--models", type=int, default=3)
    parser.add_argument("--designs", nargs="+", default=list(DESIGNS), choices=list(DESIGNS))
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=list(CASES))
    parser.add_argument("--coverage", action="store_true", help="of the intervals, instead")
    options = parser.parse_args()
    titles = ["Coverage"] if options.coverage else options.cases
    print(f"| Design | {' | '.join(titles)} |\n{'|---' * (len(titles) + 1)}|")
    for design in options.designs:
        size = options.runs or RUNS.get(design, 200), options.resamples
        if options.coverage:
            cells = [[measure_coverage(design, *size)]]
        else:
            cells = [
                measure_error_rates(design, case, *size, options.models) for case in options.cases
            ]
        texts = (", ".join(f"{100 * share:.1f}" for share in cell) for cell in cells)
        print(f"| {design} | {' | '.join(texts)} |", flush=True)
