about:
  title: Our own five-grade model, for laptops

study:
  target: grade
  preprocess: graham
  split: {folds: 5}
  grader:
    backbones:
      - lesions
      - name: dinov2_small
        preprocess: even
        size: 420
        stages: [5, 7, 9, 11]
        pooling: [mean, std, top, bottom]
    classifier: cumulative
  enough_specificity: 0.9
  # One published hybrid, for scale.
  backbones: [mobilenet_v2]
  classifiers: [svm]
  ranking: {metric: qwk, borda: [qwk, auc]}
