"""Every kind of network and job on fake CUDA tensors, which fail if devices are mixed.

Backward passes need a driver, so only `fundusflow doctor --gpu` checks them.
"""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from training_helpers import AUGMENT, ROWS, create_job, create_trainer, write_shard

from fundusflow.networks import batched, features
from fundusflow.networks.feature_files import read_features
from fundusflow.networks.settings import Network
from fundusflow.networks.trunk import BackboneModule
from fundusflow.splits.settings import format_fold_name
from fundusflow.tables.csv_files import write_table
from fundusflow.training import fold, trainer

pytestmark = [
    pytest.mark.skipif(not torch.backends.cuda.is_built(), reason="torch is built without CUDA"),
    pytest.mark.filterwarnings("ignore:.*CUDA is not available", "ignore:.*pointer of FakeTensor"),
]
USER_SOURCE = "import torch\ndef build():\n    return torch.nn.Conv2d(3, 4, 3)\n"
NETWORKS = {
    "from_scratch": (Network(architecture="small_cnn", size=16), ["flatten"]),
    "timm_cnn": (Network(architecture="test_resnet", size=32), ["mean", "max", "min"]),
    "transformer": (Network(architecture="test_vit", size=32, stages=[0]), ["std", "bottom"]),
    "lesions": (Network(architecture="lesions", size=64), ["lesions"]),
    "user_code": (Network(architecture="mine.build", size=16, source=USER_SOURCE), ["top"]),
}


class ValuelessMode(torch.overrides.TorchFunctionMode):
    """Replaces the functions that need tensor values or a driver."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = getattr(function, "__name__", "")
        if name == "numpy":
            assert not args[0].is_cuda, "numpy() of a tensor on the GPU"
            return np.zeros(args[0].shape, np.float32 if args[0].is_floating_point() else np.int64)
        if name in ("item", "__float__"):
            return 0.0
        return None if name == "backward" else function(*args, **kwargs or {})


def swap_fake_devices(parameter, moved_parameter):
    """torch cannot swap fake tensors, as `Module.to` would."""
    parameter.fake_device = moved_parameter.fake_device


@pytest.fixture(autouse=True)
def _fake_cuda(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Tesla")
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
    monkeypatch.setattr(torch.utils, "swap_tensors", swap_fake_devices)
    monkeypatch.setattr(batched, "_PIXELS_PER_BATCH", 16 * 64 * 64)
    monkeypatch.setattr(trainer.Trainer, "save_checkpoint", lambda _, path: path.touch())
    monkeypatch.setattr(fold, "select_training_dtype", lambda *_: torch.bfloat16)
    for module in (features, fold):
        monkeypatch.setattr(module, "acquire_device", lambda *_: nullcontext("cuda:0"))
    # Do not deep-copy a network with batch norm here: torch corrupts the heap on fake tensors.
    with FakeTensorMode(allow_non_fake_inputs=True), ValuelessMode():
        yield


@pytest.mark.parametrize("kind", ["timm_cnn", "transformer", "lesions", "user_code"])
def test_features_job_runs_on_fake_cuda(tmp_path, kind):
    network, pooling = NETWORKS[kind]
    notes = features.extract_features(
        images=write_shard(tmp_path, network.size),
        network=network,
        weights=None,
        onnx=None,
        pooling=pooling,
        view=int(kind == "timm_cnn"),
        augment=AUGMENT,
        device="cuda",
        precision="mixed",
        features=tmp_path / "features.npz",
        threads=1,
        gpu_allotted=True,
        reuse=False,
    )
    assert (notes["device"], notes["precision"]) == ("Tesla", "float16")
    assert len(read_features([tmp_path / "features.npz"])) == len(ROWS)


@pytest.mark.parametrize(
    ("kind", "training"),
    [
        ("from_scratch", {"loss": "regression", "average": 0.5, "flips": True, "layer_decay": 0.8}),
        ("timm_cnn", {"loss": "binary_cross_entropy", "optimizer": "sgd"}),
        ("transformer", {}),
        ("lesions", {}),
        ("user_code", {}),
    ],
)
def test_train_job_runs_on_fake_cuda(tmp_path, kind, training):
    network, pooling = NETWORKS[kind]
    rows = ROWS.assign(image_id=ROWS["sha256"], group=ROWS.index, fold=0)
    rows["role"] = np.where(rows.index < 10, "train", "test")
    # With a second fold, this one is not exported.
    write_table(pd.concat([rows, rows.head(1).assign(fold=1)]), tmp_path / "folds.csv")
    notes = fold.train_fold(
        folds=tmp_path / "folds.csv",
        fold=format_fold_name(0),
        job=create_job(network, pooling, "mixed", validation=0.4, **training),
        images=[write_shard(tmp_path, network.size)],
        weights=None,
        device="cuda",
        scores=tmp_path / "scores.csv",
        history=tmp_path / "history.csv",
        embeddings=tmp_path / "embeddings.npz",
        head=tmp_path / "head.safetensors",
        network=tmp_path / "network",
        threads=1,
        gpu_allotted=True,
    )
    assert notes == {"device": "Tesla", "precision": "bfloat16"}
    assert len(read_features([tmp_path / "embeddings.npz"])) == len(ROWS)


def test_embed_job_runs_on_fake_cuda(tmp_path, monkeypatch):
    network, pooling = NETWORKS["from_scratch"]
    monkeypatch.setattr(
        safetensors.torch, "load_file", lambda _: BackboneModule(network).state_dict()
    )
    notes = features.embed_shard(
        images=write_shard(tmp_path, network.size),
        network=tmp_path,
        pooling=pooling,
        features=tmp_path / "features.npz",
        threads=1,
        architecture=network,
        flips=True,
        device="cuda",
    )
    assert notes == {"device": "Tesla", "precision": "float32"}


def test_tensor_on_the_wrong_device_fails(tmp_path):
    fake_trainer = create_trainer(tmp_path, "cuda:0", torch.bfloat16)
    fake_trainer.model.trunk.mean = fake_trainer.model.trunk.mean.cpu()
    with pytest.raises(RuntimeError, match="device"):
        fake_trainer.train_epoch(ROWS, 1)
