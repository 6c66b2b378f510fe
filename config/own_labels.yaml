# IDRiD's risk of macular oedema, instead of its DR grade.
datasets:
  idrid: {format: idrid, path: data/idrid}
studies:
  oedema:
    target:
      column: Risk of macular edema
      classes: {absent: 0, away from the macula: 1, near the macula: 2}
      refer_from: near the macula
    split: {folds: 5, repeats: 3}
    backbones: [mobilenet_v2]
    classifiers: [svm, {name: logistic, tune: {C: [0.001, 0.01, 0.1]}}]
    augment: none
