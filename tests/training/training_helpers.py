"""A dozen random images, and trainers for them."""

import hashlib
import zipfile

import numpy as np
import pandas as pd
import torch

from fundusflow.images.codec import encode_jpeg
from fundusflow.images.settings import Augment
from fundusflow.networks.settings import Network
from fundusflow.training.batches import BatchLoader
from fundusflow.training.model import TrainableNetwork
from fundusflow.training.settings import Finetuning, Training
from fundusflow.training.trainer import Trainer

SMALL_CNN = Network(architecture="small_cnn", size=16)
AUGMENT = Augment(rotation=(0, 20), flip=True, jitter=0.1)
CHECKSUMS = [hashlib.sha256(bytes([index])).hexdigest() for index in range(12)]
ROWS = pd.DataFrame({"sha256": CHECKSUMS, "view": 0, "truth": [0, 1] * 6, "grade": [0, 4] * 6})


def create_images(side):
    return np.random.default_rng(0).integers(256, size=(12, side, side, 3), dtype=np.uint8)


def write_shard(directory, side):
    path = directory / "shard.zip"
    with zipfile.ZipFile(path, "w") as archive:
        for checksum, image in zip(CHECKSUMS, create_images(side), strict=True):
            archive.writestr(f"{checksum}.jpg", encode_jpeg(image))
    return path


def create_job(network=SMALL_CNN, pooling=("mean", "top"), precision="fp32", **training):
    return Finetuning(
        model="net",
        network=network,
        pooling=pooling,
        training=Training(**{"epochs": 1, "batch_size": 12, **training}),
        augment=AUGMENT,
        target="referable",
        seed=0,
        precision=precision,
    )


def create_trainer(directory, device="cpu", dtype=torch.float32, **job_settings):
    job = create_job(**job_settings)
    loader = BatchLoader([write_shard(directory, job.network.size)], job.augment, device, 1)
    torch.manual_seed(0)
    model = TrainableNetwork(job, None)
    return Trainer(model, job, loader, dtype=dtype, scorer=lambda outputs, truth: {})


def flatten_weights(trainer):
    return torch.cat([parameter.detach().flatten() for parameter in trainer.model.parameters()])
