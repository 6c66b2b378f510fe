# The results that the paper published. Its text quotes only the medians of Table 2.
- source: Table 2
  statistics: [fold_median, fold_sd, fold_minimum, fold_maximum]
  metrics: accuracy
  values:
    pixels+random_forest: [0.7890, null, null, null]
    pixels+extra_trees: [0.7863, null, null, null]
    pixels+svm: [0.7381, null, null, null]
    pixels+adaboost: [0.7672, null, null, null]
    small_cnn+finetune: [0.8290, null, null, null]

- source: Table 3
  statistics: official
  metrics: [true_positives, false_negatives, false_positives, true_negatives]
  values:
    small_cnn+finetune: [59, 10, 7, 27]

- source: Table 4
  statistics: official
  metrics: [accuracy, sensitivity, specificity]
  values:
    small_cnn+finetune: [0.8350, 0.8550, 0.7941]
