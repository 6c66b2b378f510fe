# The lightest of the four networks, on small images, for a few epochs.
datasets:
  deepdrid: {format: deepdrid, path: data/deepdrid}
studies:
  graham_ablation:
    recipe: graham_ablation
    finetune: [{name: efficientnet_b0, size: 160}]
    training: {epochs: 4, balance: 120, learning_rate: 5.0e-4}
