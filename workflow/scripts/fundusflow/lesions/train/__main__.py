"""Train the detector: `python -m fundusflow.lesions.train SEGMENTATION GRADING OUTPUT`."""

import argparse
from pathlib import Path

from fundusflow.lesions import TRAINED_ON, WEIGHTS
from fundusflow.lesions.train import trainer

_DEFAULT_STEP_COUNT = 7000


def main() -> None:
    """Write the weights, and the records of the training photographs."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("segmentation", type=Path, help="IDRiD's directory `A. Segmentation`")
    parser.add_argument("grading", type=Path, help="IDRiD's directory `B. Disease Grading`")
    parser.add_argument("output", type=Path, help="the directory for the weights and the records")
    parser.add_argument("--steps", type=int, default=_DEFAULT_STEP_COUNT)
    parser.add_argument("--bf16", action="store_true", help="compute in bfloat16")
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    photographs = trainer.read_training_photographs(arguments.segmentation, arguments.grading)
    paths = [photograph.path for photograph in photographs]
    trainer.save_records(paths, arguments.output / TRAINED_ON.name)
    network = trainer.train_detector(photographs, arguments.steps, uses_bf16=arguments.bf16)
    trainer.save_weights(network, arguments.output / WEIGHTS.name)


if __name__ == "__main__":
    main()
