"""The checks of `fundusflow doctor --gpu`, run on the CPU at toy size."""

import itertools

import pytest
import torch

from fundusflow.cli.main import main
from fundusflow.doctor.gpu import cases, correctness, report, scenarios
from fundusflow.training.trainer import Trainer

JOB = scenarios.create_job("fuzzy_cnn", 32, batch_size=4, epochs=1, dropout=0.2, validation=0.25)
JOB = JOB.model_copy(update={"precision": "fp32"})


def test_cases_cover_the_recipes_networks():
    labels = {row.label for row in report.list_network_rows(cases.list_recipe_cases())}
    assert {
        "grader_gpu: dinov2_base, 504 px",
        "grader: lesions, 512 px",
        "hybrid: vgg16, 224 px",
        "fuzzy: xception, 256 px",
        "small_cnn: small_cnn, 150 px",
    } <= labels


@pytest.mark.parametrize(
    "check",
    [
        correctness.check_features,
        correctness.check_training,
        scenarios.check_views,
        scenarios.check_jobs,
    ],
)
def test_checks_pass_on_the_cpu(check, monkeypatch):
    monkeypatch.setattr("fundusflow.networks.batched._PIXELS_PER_BATCH", 8 * 32 * 32)
    monkeypatch.setattr("fundusflow.training.fold.configure_cpu_training", lambda _: None)
    outcome = check(JOB, "cpu")
    assert outcome.cells
    assert not outcome.failures


def test_unseeded_training_fails_the_check(monkeypatch):
    seeds = itertools.count()
    seed_torch = torch.manual_seed
    monkeypatch.setattr(torch, "manual_seed", lambda _: seed_torch(next(seeds)))
    assert "repeats: no" in correctness.check_training(JOB, "cpu").failures


def test_lost_checkpoint_fails_the_check(monkeypatch):
    monkeypatch.setattr(Trainer, "load_checkpoint", lambda *_: None)
    assert correctness.check_training(JOB, "cpu").failures == ["resumes: no"]


@pytest.mark.slow
def test_report_continues_after_a_crashed_check(capsys):
    rows = [
        report.Row("Needs a GPU", JOB, scenarios.check_training_out_of_memory),
        *report.list_network_rows([cases.Case("toy", JOB, is_frozen=False)]),
    ]
    outcomes = report.run_rows(rows, "cpu", worker_count=1)
    assert [outcome.has_crashed for outcome in outcomes] == [True, False]
    output = capsys.readouterr().out
    assert "FAILED  Needs a GPU" in output
    assert output.count("\nok ") == 1


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_command_explains_a_missing_gpu(capsys):
    assert main(["doctor", "--gpu"]) == 1
    assert "needs a GPU" in capsys.readouterr().out
