# The hybrid study's step 6 in small: one network, end to end, against its own frozen features.
datasets:
  deepdrid: {format: deepdrid, path: data/deepdrid}
studies:
  finetune:
    recipe: hybrid
    backbones: [mobilenet_v2]
    classifiers: [svm]
    finetune: [mobilenet_v2]
    training:
      epochs: 4
      batch_size: 16
      learning_rate: 5.0e-4
      schedule: cosine
      balance: none
      validation: 0
      keep: last
