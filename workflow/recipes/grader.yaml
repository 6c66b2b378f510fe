about:
  title: Our own five-grade model, trained without a GPU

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
        pooling: &pooling [mean, std, top, bottom]
      - {name: dinov2_base, preprocess: crop, size: 378, stages: [5, 7, 9], pooling: *pooling}
    classifier: cumulative
  enough_specificity: 0.9
  # One published hybrid, for scale.
  backbones: [mobilenet_v2]
  classifiers: [svm]
  ranking: {metric: qwk, borda: [qwk, auc]}
