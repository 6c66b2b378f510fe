# EfficientNet-B3 at half its size, on 80 images a grade, for a few epochs.
datasets:
  deepdrid: {format: deepdrid, path: data/deepdrid}
studies:
  efficientnet_b3:
    recipe: efficientnet_b3
    finetune: [{name: efficientnet_b3, size: 160}]
    training: {epochs: 5, balance: 80}
