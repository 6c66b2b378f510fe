# The fuzzy study's own CNN for a few epochs, and its fuzzy system on frozen backbones too.
datasets:
  deepdrid: {format: deepdrid, path: data/deepdrid}
studies:
  fuzzy:
    recipe: fuzzy
    split: {holdout: 0.25}
    preprocess: graham
    finetune: [fuzzy_cnn]
    backbones: [mobilenet_v2, efficientnet_b0]
    classifiers: [fuzzy, svm]
    training: {epochs: 15, balance: none, schedule: cosine}
