# The results that Lahmar and Idri (2022) published. The clusters are those that their text lists.
- source: Table 1
  statistics: fold_mean
  metrics: [accuracy, sensitivity, precision, f1]
  values:
    vgg16+mlp: [0.8366, 0.7643, 0.8966, 0.8252]
    vgg19+mlp: [0.8056, 0.6930, 0.9027, 0.7841]
    mobilenet_v2+mlp: [0.8686, 0.8077, 0.9132, 0.8572]
    densenet201+mlp: [0.8715, 0.8093, 0.9266, 0.8640]
    inception_v3+mlp: [0.8320, 0.8077, 0.8501, 0.8234]
    resnet50+mlp: [0.7207, 0.5373, 0.8591, 0.6611]
    inception_resnet_v2+mlp: [0.8659, 0.8611, 0.8712, 0.8661]
    vgg16+svm: [0.8530, 0.7807, 0.9158, 0.8429]
    vgg19+svm: [0.8445, 0.7828, 0.8941, 0.8348]
    mobilenet_v2+svm: [0.8880, 0.8589, 0.9203, 0.8885]
    densenet201+svm: [0.8768, 0.8261, 0.9210, 0.8710]
    inception_v3+svm: [0.8483, 0.8316, 0.8611, 0.8461]
    resnet50+svm: [0.7580, 0.7673, 0.7559, 0.7616]
    inception_resnet_v2+svm: [0.8872, 0.8859, 0.8899, 0.8880]
    vgg16+decision_tree: [0.7221, 0.6563, 0.7586, 0.7038]
    vgg19+decision_tree: [0.6999, 0.5996, 0.7551, 0.6684]
    mobilenet_v2+decision_tree: [0.7316, 0.6595, 0.7881, 0.7180]
    densenet201+decision_tree: [0.7287, 0.6322, 0.7871, 0.7012]
    inception_v3+decision_tree: [0.7000, 0.6895, 0.7061, 0.6977]
    resnet50+decision_tree: [0.7019, 0.5843, 0.7720, 0.6652]
    inception_resnet_v2+decision_tree: [0.7295, 0.6732, 0.7629, 0.7152]
    vgg16+knn: [0.8136, 0.7331, 0.8806, 0.8001]
    vgg19+knn: [0.7962, 0.7187, 0.8525, 0.7799]
    mobilenet_v2+knn: [0.8289, 0.7367, 0.9057, 0.8125]
    densenet201+knn: [0.7358, 0.5242, 0.9110, 0.6654]
    inception_v3+knn: [0.8124, 0.7665, 0.8453, 0.8040]
    resnet50+knn: [0.7449, 0.6415, 0.8122, 0.7168]
    inception_resnet_v2+knn: [0.8022, 0.7370, 0.8509, 0.7899]

- source: Figure 2
  statistics: stage
  stage_name: mlp
  metrics: cluster
  values:
    densenet201+mlp: [1]
    mobilenet_v2+mlp: [1]
    inception_resnet_v2+mlp: [1]
    vgg16+mlp: [2]
    inception_v3+mlp: [2]
    vgg19+mlp: [3]
    resnet50+mlp: [4]

- source: Figure 2
  statistics: stage
  stage_name: svm
  metrics: cluster
  values:
    mobilenet_v2+svm: [1]
    inception_resnet_v2+svm: [1]
    densenet201+svm: [1]
    vgg16+svm: [2]
    inception_v3+svm: [2]
    vgg19+svm: [2]
    resnet50+svm: [3]

- source: Figure 2
  statistics: stage
  stage_name: knn
  metrics: cluster
  values:
    mobilenet_v2+knn: [1]
    vgg16+knn: [1]
    inception_v3+knn: [1]
    inception_resnet_v2+knn: [1]
    vgg19+knn: [1]
    resnet50+knn: [2]
    densenet201+knn: [2]

- source: Figure 2
  statistics: stage
  stage_name: decision_tree
  metrics: cluster
  values:
    mobilenet_v2+decision_tree: [1]
    inception_resnet_v2+decision_tree: [1]
    densenet201+decision_tree: [1]
    vgg16+decision_tree: [1]
    resnet50+decision_tree: [2]
    inception_v3+decision_tree: [2]
    vgg19+decision_tree: [2]

- source: Table 2
  statistics: stage
  stage_name: mlp
  metrics: borda_rank
  values:
    densenet201+mlp: [1]
    inception_resnet_v2+mlp: [2]
    mobilenet_v2+mlp: [3]

- source: Table 2
  statistics: stage
  stage_name: svm
  metrics: borda_rank
  values:
    mobilenet_v2+svm: [1]
    inception_resnet_v2+svm: [2]
    densenet201+svm: [3]

- source: Table 2
  statistics: stage
  stage_name: knn
  metrics: borda_rank
  values:
    mobilenet_v2+knn: [1]
    vgg16+knn: [2]
    inception_v3+knn: [2]
    inception_resnet_v2+knn: [3]
    vgg19+knn: [4]

- source: Table 2
  statistics: stage
  stage_name: decision_tree
  metrics: borda_rank
  values:
    mobilenet_v2+decision_tree: [1]
    inception_resnet_v2+decision_tree: [2]
    densenet201+decision_tree: [3]
    vgg16+decision_tree: [4]

- source: Figure 3
  statistics: stage
  stage_name: winners
  metrics: cluster
  values:
    mobilenet_v2+svm: [1]
    densenet201+mlp: [1]
    mobilenet_v2+knn: [2]
    mobilenet_v2+decision_tree: [3]

- source: Table 4
  statistics: stage
  stage_name: winners
  metrics: borda_rank
  values:
    mobilenet_v2+svm: [1]
    densenet201+mlp: [2]

- source: Figure 4
  statistics: stage
  stage_name: winners and networks
  metrics: cluster
  values:
    mobilenet_v2+finetune: [1]
    densenet201+finetune: [1]
    inception_resnet_v2+finetune: [2]
    inception_v3+finetune: [2]
    mobilenet_v2+svm: [2]
    densenet201+mlp: [3]
    vgg16+finetune: [3]
    vgg19+finetune: [4]
    mobilenet_v2+knn: [4]
    resnet50+finetune: [5]
    mobilenet_v2+decision_tree: [6]

- source: Table 5
  statistics: fold_mean
  metrics: [accuracy, sensitivity, precision, f1]
  values:
    vgg16+finetune: [0.8589, 0.7741, 0.9333, 0.8463]
    vgg19+finetune: [0.8463, 0.7395, 0.9424, 0.8287]
    densenet201+finetune: [0.9162, 0.9006, 0.9303, 0.9152]
    mobilenet_v2+finetune: [0.9309, 0.8927, 0.9822, 0.9353]
    inception_v3+finetune: [0.8975, 0.9034, 0.8926, 0.8980]
    resnet50+finetune: [0.7825, 0.6730, 0.8639, 0.7566]
    inception_resnet_v2+finetune: [0.8982, 0.9031, 0.8935, 0.8983]
