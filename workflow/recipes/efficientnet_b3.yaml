about:
  title: EfficientNet-B3 on resampled grades
  source: Praveen and others, Diabetic Retinopathy Detection using Pre-trained EfficientNetB3 Model
  data: APTOS
  format: aptos
  caveat: It resampled before it split, so copies of one image could be on both sides.
  image_count: 3662
  leakage_protocol: resample_first
  items:
    - {number: "Section 6, validation", part: values, title: The metrics of the network}
    - {number: "Section 6, training", part: overfitting, title: Training accuracy against test accuracy}
    - {number: Figure 7, part: epochs, model: &network efficientnet_b3+finetune, title: The training log}
    - {number: Figure 8, part: curve, model: *network, metric: accuracy, title: Accuracy by epoch}
    - {number: Figure 9, part: curve, model: *network, metric: loss, title: Loss by epoch}
    - {number: Figure 10, part: curve, model: *network, metric: precision, title: Precision by epoch}
    - {number: Figure 11, part: curve, model: *network, metric: sensitivity, title: Recall by epoch}
    - {number: Figure 12, part: curve, model: *network, metric: f1, title: F1 by epoch}
    - {number: Figure 13, part: gallery, model: *network, title: Sample predictions}

study:
  target: grade
  preprocess: graham
  split: {holdout: 0.2}
  finetune: [efficientnet_b3]
  augment: {rotation: [0, 180], scale: [0.9, 1.1], flip: true}
  training:
    epochs: 30
    learning_rate: 1.0e-3
    schedule: plateau
    loss: binary_cross_entropy
    balance: 400
  leakage_protocols: [folds_by_image, oversample_first, augment_first, resample_first]
