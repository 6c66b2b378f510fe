# The results that the DRSM-CNNFIS paper published. Its "recall" is `sensitivity` here.
# Tables 6 and 14 contradict each other: the mean of Table 14's precisions is 0.84, not 0.71.
- source: Table 6
  statistics: pooled
  metrics: [accuracy, precision, sensitivity, f1, weighted_precision, weighted_sensitivity, weighted_f1]
  values:
    densenet201+finetune: [0.8226, 0.5842, 0.6333, 0.6021, 0.8297, 0.8226, 0.8248]
    inception_resnet_v2+finetune: [0.8114, 0.5894, 0.6487, 0.6047, 0.8405, 0.8114, 0.8214]
    inception_v3+finetune: [0.8050, 0.5568, 0.6315, 0.5676, 0.8327, 0.8050, 0.8101]
    resnet50+finetune: [0.8054, 0.5662, 0.5884, 0.5615, 0.8150, 0.8054, 0.8025]
    xception+finetune: [0.8122, 0.5677, 0.6387, 0.5948, 0.8270, 0.8122, 0.8183]
    vote: [0.8378, 0.6108, 0.6379, 0.6137, 0.8437, 0.8378, 0.8370]
    average: [0.8381, 0.6080, 0.6522, 0.6200, 0.8471, 0.8381, 0.8396]
    fuzzy_cnn+finetune+fuzzy: [0.9281, 0.7142, 0.7753, 0.7301, 0.9371, 0.9281, 0.9296]

- source: Table 7
  statistics: pooled
  metrics: [precision, sensitivity, f1]
  class_values:
    densenet201+finetune:
      - [0.9256, 0.9209, 0.9232]
      - [0.3615, 0.4053, 0.3821]
      - [0.6659, 0.5699, 0.6142]
      - [0.4296, 0.6727, 0.5244]
      - [0.5385, 0.5978, 0.5666]

- source: Table 8
  statistics: pooled
  metrics: [precision, sensitivity, f1]
  class_values:
    inception_resnet_v2+finetune:
      - [0.9350, 0.9014, 0.9179]
      - [0.3149, 0.5199, 0.3922]
      - [0.7129, 0.5370, 0.6126]
      - [0.3921, 0.6568, 0.4911]
      - [0.5922, 0.6281, 0.6096]

- source: Table 9
  statistics: pooled
  metrics: [precision, sensitivity, f1]
  class_values:
    inception_v3+finetune:
      - [0.9260, 0.9166, 0.9213]
      - [0.3167, 0.4751, 0.3801]
      - [0.7303, 0.4254, 0.5376]
      - [0.3453, 0.7205, 0.4669]
      - [0.4658, 0.6198, 0.5319]

- source: Table 10
  statistics: pooled
  metrics: [precision, sensitivity, f1]
  class_values:
    resnet50+finetune:
      - [0.8997, 0.9327, 0.9159]
      - [0.2768, 0.3480, 0.3083]
      - [0.7467, 0.4215, 0.5388]
      - [0.4124, 0.6364, 0.5004]
      - [0.4955, 0.6033, 0.5441]

- source: Table 11
  statistics: pooled
  metrics: [precision, sensitivity, f1]
  class_values:
    xception+finetune:
      - [0.9326, 0.8990, 0.9155]
      - [0.3628, 0.4061, 0.3832]
      - [0.6177, 0.6083, 0.6130]
      - [0.3914, 0.6795, 0.4967]
      - [0.5343, 0.6006, 0.5655]

- source: Table 12
  statistics: pooled
  metrics: [precision, sensitivity, f1]
  class_values:
    average:
      - [0.9312, 0.9379, 0.9345]
      - [0.3983, 0.4701, 0.4312]
      - [0.7405, 0.5554, 0.6347]
      - [0.4080, 0.6750, 0.5086]
      - [0.5622, 0.6226, 0.5908]

- source: Table 13
  statistics: pooled
  metrics: [precision, sensitivity, f1]
  class_values:
    vote:
      - [0.9241, 0.9458, 0.9348]
      - [0.3898, 0.4377, 0.4124]
      - [0.7563, 0.5311, 0.6240]
      - [0.4053, 0.6659, 0.5039]
      - [0.5785, 0.6088, 0.5933]

- source: Table 14
  statistics: pooled
  metrics: [precision, sensitivity, f1]
  class_values:
    fuzzy_cnn+finetune+fuzzy:
      - [0.9871, 0.9685, 0.9777]
      - [0.7796, 0.8754, 0.8247]
      - [0.8663, 0.8711, 0.8687]
      - [0.7896, 0.8854, 0.8348]
      - [0.7785, 0.8088, 0.7934]
