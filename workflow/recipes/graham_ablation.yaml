about:
  title: Four networks, with and without Graham's filter
  source: Diabetic Retinopathy Recognition and Classification Using Transfer Learning Deep Neural Networks
  data: EyePACS
  format: eyepacs
  caveat: It very probably augmented before it split.
  image_count: 35108
  leakage_protocol: augmented_oversample_first
  questions:
    - {text: "Does the best model use Graham's filter?", group_by: preprocess, published: graham}
    - {text: "Which network is best on raw images?", group_by: model, among: "*@none", published: densenet121+finetune@none}
    - {text: "Which network is best on filtered images?", group_by: model, among: "*@graham", published: densenet121+finetune@graham}
  items:
    - {number: Conclusion, part: overfitting, title: Each network on raw and on filtered images}

study:
  target: grade
  preprocess: [none, graham]
  split: {holdout: 0.2}
  finetune: [vgg19, resnet50, densenet121, efficientnet_b0]
  augment: {rotation: [15, 30], shift: 0.1, scale: [1.1, 1.2], flip: true, jitter: 0.1}
  training:
    epochs: 30
    learning_rate: 1.0e-4
    balance: oversample
  leakage_protocols: [folds_by_image, oversample_first, augment_first, augmented_oversample_first]
