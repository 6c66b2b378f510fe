"""The checks of a study that need slow imports, or read users' files. The results are cached."""

import os
from dataclasses import asdict
from pathlib import Path

from fundusflow.common.cache import Cache
from fundusflow.common.errors import UserError
from fundusflow.common.files import compute_sha256, hash_json
from fundusflow.common.layout import USER_CACHE
from fundusflow.config.study import Study
from fundusflow.datasets.checksums import Checksums
from fundusflow.fitting.settings import CLASSIFIERS, Classifier
from fundusflow.jobs.code_hash import CodeHasher
from fundusflow.networks.catalogue import resolve_backbone
from fundusflow.networks.settings import PRETRAINED, Backbone, Network

CHECKS_CACHE = USER_CACHE / "answers.json"


def list_classifier_code(classifier: Classifier) -> list[str]:
    """Return the module that fits `classifier`, and its dotted name if it is another package's."""
    module = f"{CLASSIFIERS}.{classifier.module}"
    return [module, classifier.name] if "." in classifier.name else [module]


class Checks:
    """Validates backbones and classifiers, and keeps each resolved backbone in `networks`."""

    def __init__(self, cache: Cache, checksums: Checksums, hasher: CodeHasher) -> None:
        self._cache = cache
        self._checksums = checksums
        self._hasher = hasher
        self.networks: dict[Backbone, Network] = {}

    def compute_checksum(self, file: Path) -> str:
        """Return the SHA-256 of `file`, from the checksum cache if the file is unchanged."""
        path = os.path.abspath(file)
        if not os.path.isfile(path):
            raise UserError(f"{path} does not exist. Correct the path.")
        return self._checksums.compute([path]).get(path) or compute_sha256(file)

    def check_study(self, study: Study) -> None:
        """Resolve the study's backbones, and validate the parameters of its classifiers.

        The message of a `UserError` starts with the key path within the study.
        """
        for key_path, item in _collect_model_settings(study).items():
            try:
                if isinstance(item, Backbone):
                    self._resolve_backbone(item)
                elif item.list_parameter_sets() != [{}] and not item.spec.is_fuzzy_system:
                    self._check_parameters(item, study)
            except ValueError as error:
                raise UserError(f"{key_path}: {error}") from None

    def _resolve_backbone(self, backbone: Backbone) -> None:
        checksums = [self.compute_checksum(file) for file in backbone.files]
        code_version = asdict(self._hasher.compute_version([resolve_backbone.__module__]))
        cache_key = hash_json(
            [backbone.model_dump_json(), checksums, code_version, PRETRAINED.get(backbone.name)]
        )
        values = self._cache.get(cache_key, lambda: resolve_backbone(backbone).model_dump())
        self.networks[backbone] = Network.model_validate(values)

    def _check_parameters(self, classifier: Classifier, study: Study) -> None:
        def run_trial_fit() -> None:
            from fundusflow.fitting.parameter_check import try_parameters

            try_parameters(classifier, study.target)

        code_version = asdict(self._hasher.compute_version(list_classifier_code(classifier)))
        cache_key = hash_json([classifier.model_dump_json(), study.target.classes, code_version])
        self._cache.get(cache_key, run_trial_fit)


def _collect_model_settings(study: Study) -> dict[str, Backbone | Classifier]:
    """Return every backbone and classifier of `study`, by its key path."""
    items: dict[str, Backbone | Classifier] = {}
    for key in ("backbones", "finetune", "classifiers", "baseline_backbones"):
        for index, item in enumerate(getattr(study, key)):
            items[f"{key}[{index}]"] = item
    if study.grader:
        for index, backbone in enumerate(study.grader.backbones):
            items[f"grader.backbones[{index}]"] = backbone
        items["grader.classifier"] = study.grader.classifier
    return items
