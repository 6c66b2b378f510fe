# A local checkpoint and someone else's scores, against a reference.
datasets:
  deepdrid: {format: deepdrid, path: data/deepdrid}
studies:
  mine:
    backbones:
      - mobilenet_v2
      - {name: resnet18, weights: mine.pth, label: mine}
    classifiers:
      - svm
      - {name: sklearn.discriminant_analysis.LinearDiscriminantAnalysis, label: lda}
    imported: {theirs: scores.csv}
    reference: mobilenet_v2+svm
    augment: none
