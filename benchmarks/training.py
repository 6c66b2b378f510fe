"""An epoch of MobileNetV2, against a plain PyTorch loop on the same prepared images."""

import hashlib
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import timm
import torch
from PIL import Image
from torchvision import transforms

from benchmarks.measure import Row, measure_best_time, measure_time_and_memory
from fundusflow.common.parallel import count_available_cores
from fundusflow.datasets.drawing import draw_eye
from fundusflow.images.codec import encode_jpeg
from fundusflow.images.crop import resize_image
from fundusflow.images.settings import Augment
from fundusflow.images.shard_archives import ShardReader
from fundusflow.networks.batched import ImageSource, extract_batched_features
from fundusflow.networks.hardware import has_bf16
from fundusflow.networks.settings import PRETRAINED, Network
from fundusflow.networks.torch_device import select_training_dtype
from fundusflow.training.batches import BatchLoader
from fundusflow.training.fold import configure_cpu_training
from fundusflow.training.model import TrainableNetwork
from fundusflow.training.settings import Finetuning, Training
from fundusflow.training.trainer import Trainer

NETWORK = Network(architecture=PRETRAINED["mobilenet_v2"][0], size=224)
AUGMENT = Augment(rotation=(0, 20), shift=0.05, flip=True)
JOB = Finetuning(
    model="bench",
    network=NETWORK,
    pooling=["mean"],
    training=Training(validation=0, keep="last"),
    augment=AUGMENT,
    target="referable",
    seed=0,
    precision="bf16" if has_bf16() else "fp32",
)


class ImageFileDataset(torch.utils.data.Dataset):
    def __init__(self, directory, rows, augment):
        steps = [transforms.RandomAffine(20, (0.05, 0.05)), transforms.RandomHorizontalFlip()]
        scale = [transforms.ToTensor(), transforms.Normalize(0.45, 0.225)]
        self.directory = directory
        self.rows = rows
        self.transform = transforms.Compose(steps + scale if augment else scale)

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        image = Image.open(self.directory / f"{self.rows.sha256[index]}.jpg")
        return self.transform(image), self.rows.truth[index]


def prepare_training_data(directory, count):
    generator = np.random.default_rng(0)
    checksums = []
    with zipfile.ZipFile(directory / "pack.zip", "w") as pack:
        for index in range(count):
            data = encode_jpeg(
                resize_image(draw_eye(4 * (index % 2), "left", generator, 224).pixels, 224, 224)
            )
            checksums.append(hashlib.sha256(data).hexdigest())
            pack.writestr(f"{checksums[-1]}.jpg", data)
        pack.extractall(directory)
    truth = np.arange(count) % 2
    return pd.DataFrame({"sha256": checksums, "truth": truth, "grade": 4 * truth, "view": 0})


def time_baseline_epoch(directory, table, device, train):
    model = timm.create_model(NETWORK.architecture, num_classes=2).to(device).train(train)
    optimizer = torch.optim.Adam(model.parameters(), 1e-4)
    loader = torch.utils.data.DataLoader(
        ImageFileDataset(directory, table, train), 32, shuffle=train, num_workers=2
    )

    @torch.set_grad_enabled(train)
    def run_epoch():
        for images, truth in loader:
            loss = torch.nn.functional.cross_entropy(model(images.to(device)), truth.to(device))
            if train:
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
        return loss.item()

    return measure_best_time(run_epoch, 2)


def generate_rows(options):
    device, count = options.device, 96 if options.device == "cpu" else 2048
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        table = prepare_training_data(directory, count)
        baseline = time_baseline_epoch(directory, table, device, train=True)
        if device == "cpu":
            configure_cpu_training(count_available_cores())
        loader = BatchLoader(
            [directory / "pack.zip"], AUGMENT, device, min(4, count_available_cores())
        )
        trainer = Trainer(
            TrainableNetwork(JOB, None),
            JOB,
            loader,
            dtype=select_training_dtype(device, JOB.precision if device == "cpu" else "mixed"),
            scorer=lambda outputs, truth: {},
        )
        seconds, peak = measure_time_and_memory(lambda: trainer.train_epoch(table, 1), 2)
        milliseconds, plain_milliseconds = 1000 * seconds / count, 1000 * baseline / count
        yield Row(f"Training, {device}", "ms", milliseconds, peak, "plain loop", plain_milliseconds)
        if device != "cpu":
            yield measure_gpu_features(trainer.model.trunk, directory, table, device)


def measure_gpu_features(trunk, directory, table, device):
    source = ImageSource(
        ShardReader([directory / "pack.zip"]).read_image, list(table.sha256), threads=4
    )
    seconds, peak = measure_time_and_memory(
        lambda: extract_batched_features(trunk.cpu(), ["mean"], source, device, "mixed"), 2
    )
    plain_seconds = time_baseline_epoch(directory, table, device, train=False)
    milliseconds = 1000 * seconds / len(table)
    plain_milliseconds = 1000 * plain_seconds / len(table)
    return Row(f"Features, {device}", "ms", milliseconds, peak, "plain loop", plain_milliseconds)
