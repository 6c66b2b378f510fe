# The hybrid study's steps 1-5: 28 hybrids, without the augmented views that double the time.
datasets:
  deepdrid: {format: deepdrid, path: data/deepdrid}
studies:
  hybrid:
    recipe: hybrid
    backbones:
      [vgg16, resnet50, densenet121, densenet201, mobilenet_v2, inception_resnet_v2, efficientnet_b0]
    augment: none
    leakage_audit: mobilenet_v2+svm
precision: fp32  # So that the figures hold on any processor.
