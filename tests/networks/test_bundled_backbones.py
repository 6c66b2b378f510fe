"""What every bundled backbone's specification must get right."""

import pytest
import safetensors.numpy
import torch

from fundusflow.config.models import list_models
from fundusflow.config.study import Study
from fundusflow.fitting.settings import Classifier
from fundusflow.lesions import KINDS
from fundusflow.networks.bundled import BUNDLED_BACKBONES
from fundusflow.networks.catalogue import resolve_backbone
from fundusflow.networks.pooling import pool_features
from fundusflow.networks.settings import Backbone
from fundusflow.networks.trunk import BackboneModule, compute_blank_maps

pytestmark = pytest.mark.parametrize("spec", BUNDLED_BACKBONES.values(), ids=BUNDLED_BACKBONES)


def test_weights_load_and_outputs_match_the_specification(spec):
    backbone = Backbone.model_validate(spec.name)
    network = resolve_backbone(backbone)
    assert (backbone.preprocess, network.size) == (spec.preprocess, spec.size)
    assert not backbone.needs_download
    tensors = compute_blank_maps(BackboneModule(network, backbone.local_weights_path), network)
    arrays = [tensor.numpy() for tensor in tensors]
    features = pool_features(arrays, backbone.pooling)
    assert features.shape == (1, spec.feature_count)
    assert pool_features(tensors, backbone.pooling, torch).numpy() == pytest.approx(
        features, abs=0.01
    )
    if spec.get_lesion_logits:
        assert spec.get_lesion_logits(arrays).shape[:-2] == (len(KINDS),)
    assert len(safetensors.numpy.load_file(spec.training_records_path)["records"])


@pytest.mark.parametrize("key", ["backbones", "finetune"])
def test_training_records_apply_only_to_the_bundled_weights(spec, key):
    def list_backbones_with_records(backbone):
        study = Study.model_construct(**{key: (backbone,)}, classifiers=(Classifier(name="svm"),))
        return list_models(study).bundled_with_records

    assert list_backbones_with_records(Backbone(name=spec.name)) == [spec.name]
    assert list_backbones_with_records(Backbone(name=spec.name, weights="mine.safetensors")) == []
