import os

import pytest

from fundusflow.networks import conversions, convert
from fundusflow.networks.settings import PRETRAINED, Network

NETWORK = Network(architecture=PRETRAINED["resnet50"].architecture, size=64)


@pytest.fixture
def run_conversion(tmp_path, monkeypatch):
    """Return a function that runs the step, and returns whether it had to convert."""
    calls = []

    def write_fake_graph(network, weights, onnx):
        calls.append(network)
        onnx.write_text(f"graph of {weights.read_text()}")

    def run_step(weights_content, code_hash="code", reuse=True):
        weights, onnx = tmp_path / "weights", tmp_path / "network.onnx"
        weights.write_text(weights_content)
        onnx.unlink(missing_ok=True)
        calls.clear()
        conversions.convert_once(NETWORK, weights, code_hash, onnx, reuse)
        assert onnx.read_text() == f"graph of {weights_content}"
        return bool(calls)

    monkeypatch.setattr(conversions, "CACHE_DIRECTORY", tmp_path / "cache")
    monkeypatch.setattr(convert, "convert_backbone", write_fake_graph)
    return run_step


def test_conversion_is_reused_only_for_the_same_weights_and_code(run_conversion):
    assert run_conversion("a")
    assert not run_conversion("a")
    assert run_conversion("b")
    assert run_conversion("b", code_hash="edited")
    assert run_conversion("b", reuse=False)


@pytest.mark.parametrize("damaged_content", ["graph o", "graph of z"])
def test_damaged_cache_file_is_replaced(run_conversion, damaged_content):
    run_conversion("a")
    (cached_path,) = conversions.CACHE_DIRECTORY.iterdir()
    cached_path.write_text(damaged_content)
    assert run_conversion("a")
    assert not run_conversion("a")


def test_cache_evicts_the_least_recently_used_file(run_conversion, monkeypatch):
    monkeypatch.setattr(conversions, "MAX_CACHE_BYTES", 2 * len("graph of a"))
    run_conversion("a")
    run_conversion("b")
    for path in conversions.CACHE_DIRECTORY.iterdir():
        os.utime(path, (0, 0))
    assert not run_conversion("a")
    run_conversion("c")
    remaining = {path.read_text() for path in conversions.CACHE_DIRECTORY.iterdir()}
    assert remaining == {"graph of a", "graph of c"}


def test_unwritable_cache_does_not_fail_the_job(run_conversion):
    conversions.CACHE_DIRECTORY.write_text("a file where the directory should be")
    assert run_conversion("a")
