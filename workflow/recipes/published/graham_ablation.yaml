# The results that the paper published. Its text quotes only those of its best network.
- source: Conclusion
  statistics: pooled
  metrics: accuracy
  values:
    vgg19+finetune@none: [null]
    vgg19+finetune@graham: [null]
    resnet50+finetune@none: [null]
    resnet50+finetune@graham: [null]
    densenet121+finetune@none: [0.786]
    densenet121+finetune@graham: [0.977]
    efficientnet_b0+finetune@none: [null]
    efficientnet_b0+finetune@graham: [null]
