about:
  title: A CNN with a Mamdani fuzzy system
  source: >-
    Hybrid Framework for Diabetic Retinopathy Stage Measurement Using Convolutional Neural Network
    and a Fuzzy Rules Inference System (DRSM-CNNFIS)
  data: EyePACS
  format: eyepacs
  caveat: Its rules are unpublished, so the default ones are ours, and it had no tuning set.
  image_count: 35126
  questions:
    - {text: "Which model is best?", group_by: model, published: &system fuzzy_cnn+finetune+fuzzy}
  items:
    - {number: Figure 5, part: fuzzy_rules, model: *system, title: The rules}
    - {number: Table 5 and Figure 6, part: fuzzy_memberships, model: *system, title: The membership functions}
    - {number: Table 6, part: values, title: "Accuracy, macro averages and weighted averages"}
    - {number: Table 7, part: class_values, title: DenseNet201 by grade}
    - {number: Table 8, part: class_values, title: InceptionResNetV2 by grade}
    - {number: Table 9, part: class_values, title: InceptionV3 by grade}
    - {number: Table 10, part: class_values, title: ResNet50 by grade}
    - {number: Table 11, part: class_values, title: Xception by grade}
    - {number: Table 12, part: class_values, title: The average ensemble by grade}
    - {number: Table 13, part: class_values, title: The majority-vote ensemble by grade}
    - {number: Table 14, part: class_values, title: The fuzzy system by grade}
    - {number: Tables 7 to 14, part: confusion, title: The confusion matrices behind these tables}

study:
  target: grade
  preprocess: median
  split: {folds: 5}
  finetune:
    - fuzzy_cnn
    - {name: densenet201, size: 256}
    - {name: inception_resnet_v2, size: 256}
    - {name: inception_v3, size: 256}
    - {name: resnet50, size: 256}
    - {name: xception, size: 256}
  fuzzy: {networks: [fuzzy_cnn]}
  ensembles:
    vote: {method: vote}
    average: {method: average}
  augment: {rotation: [0, 180], flip: true}
  training:
    epochs: 400
    optimizer: sgd
    learning_rate: 0.1
    patience: 10
    balance: oversample
