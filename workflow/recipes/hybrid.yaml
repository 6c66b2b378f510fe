about:
  title: Frozen backbones with classical classifiers
  source: Lahmar and Idri, Classifying Diabetic Retinopathy using CNN and Machine Learning, 2022
  data: APTOS
  format: aptos
  caveat: Its metrics imply test folds that were half positive, where APTOS is 41% referable.
  image_count: 3662
  leakage_protocol: augmented_oversample_first
  questions:
    - {text: "Which backbone gives the best hybrid?", group_by: backbone, published: mobilenet_v2}
    - {text: "Which classifier gives the best hybrid?", group_by: classifier, published: svm}
    - {text: "Is the best model a hybrid or an end-to-end network?", group_by: family, published: end-to-end}
  items:
    - {number: Table 1, part: values, title: The four metrics of each hybrid}
    - {number: Figure 2, part: scott_knott, stage: classifiers, title: The backbones with each classifier}
    - {number: Table 2, part: borda, stage: classifiers, title: The ranks in each classifier's best cluster}
    - {number: Table 3, part: appearances, title: How often each backbone is in a best cluster}
    - {number: Figure 3, part: scott_knott, stage: winners, title: The best hybrid of each classifier}
    - {number: Table 4, part: borda, stage: winners, title: The ranks in the best cluster of those hybrids}
    - {number: Figure 4, part: scott_knott, stage: winners and networks, title: The best hybrids and the end-to-end networks}
    - {number: Table 5, part: values, title: The four metrics of each end-to-end network}

study:
  target: referable
  preprocess: graham
  split: {folds: 5}
  backbones: &seven
    [vgg16, vgg19, resnet50, densenet201, mobilenet_v2, inception_v3, inception_resnet_v2]
  classifiers: [svm, mlp, knn, decision_tree]
  finetune: *seven
  augment: {views: 1, rotation: [0, 20], shift: 0.05, flip: true}
  training:
    epochs: 200
    learning_rate: 1.0e-4
    weight_decay: 1.0e-4
    hidden: [256]
    dropout: 0.5
    balance: oversample
  leakage_protocols: [folds_by_image, oversample_first, augment_first, augmented_oversample_first]

# A study that names its own backbones trains only the networks that it names too.
only_with_own: {finetune: backbones}
