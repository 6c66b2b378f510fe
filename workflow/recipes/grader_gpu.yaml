about:
  title: Our own grader, with DINOv2 fine-tuned at 504 px

study:
  target: grade
  preprocess: even
  split: {folds: 5}
  finetune: [{name: dinov2_base, size: 504, pooling: [mean, top]}]
  grader: {finetuned: true, backbones: [lesions], classifier: cumulative}
  augment: {rotation: [0, 180], shift: 0.03, scale: [0.9, 1.15], flip: true, jitter: 0.1}
  training:
    epochs: 20
    batch_size: 16
    optimizer: adamw
    learning_rate: 5.0e-5
    layer_decay: 0.8
    weight_decay: 0.05
    schedule: cosine
    average: 0.1
    flips: true
    loss: regression
    # These rows also weigh the network against the lesions.
    validation: 0.2
  enough_specificity: 0.9
  ranking: {metric: qwk, borda: [qwk, auc]}
