# Each dataset is tested by models trained on the other, with a learning curve.
datasets:
  deepdrid: {format: deepdrid, path: data/deepdrid}
  idrid: {format: idrid, path: data/idrid}
studies:
  across:
    dataset: [deepdrid, idrid]
    split: {by: dataset}
    learning_curve: [0.1, 0.25, 0.5]
    backbones: [mobilenet_v2]
    classifiers: [svm, ordinal]
    augment: none
