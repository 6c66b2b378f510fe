about:
  title: A small CNN against classifiers on pixels
  source: A study of a small convolutional network for detecting diabetes in IDRiD's fundus images
  data: IDRiD
  format: idrid
  caveat: Its test set also chose the epoch. Always answering "DR" scores 67% there.
  image_count: 516
  questions:
    - {text: "Which model is best?", group_by: model, published: &cnn small_cnn+finetune}
  items:
    - {number: Table 2, part: values, title: Accuracy in cross-validation}
    - {number: Figure 6, part: curve, model: *cnn, metric: accuracy, title: Accuracy by epoch}
    - {number: Figure 7, part: gallery, model: *cnn, title: Sample predictions}
    - {number: Table 3, part: values, title: The confusion matrix}
    - {number: Table 4, part: values, title: The metrics of the CNN}

study:
  target: any_dr
  preprocess: none
  split: {folds: 10, official: true}
  backbones: [pixels]
  classifiers: [random_forest, extra_trees, svm, adaboost]
  finetune: [small_cnn]
  augment: none
  training:
    epochs: 120
    learning_rate: 1.0e-3
    hidden: [128, 64]
    validation: 0
    keep: last
