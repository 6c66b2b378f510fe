# The results that Praveen and others published. Their validation set is the test split here.
- source: Section 6, validation
  statistics: pooled
  metrics: [accuracy, precision, sensitivity, f1]
  values:
    efficientnet_b3+finetune: [0.7568, 0.7631, 0.7500, 0.7595]

- source: Section 6, training
  statistics: training
  metrics: [accuracy, precision, sensitivity, f1]
  values:
    efficientnet_b3+finetune: [0.9918, 0.9919, 0.9931, 0.9925]
