# fundusflow's own default rules. No clinician wrote or reviewed them.
#
# The inputs are four statistics of a network's feature vector, each scaled to 0-100.
# A set is a trapezoid: [starts to hold, holds fully, still holds fully, holds no more].
# The stage has five sets, in the order of the grades 0 to 4.
inputs:
  mean: {low: [0, 0, 20, 45], average: [20, 45, 55, 80], high: [55, 80, 100, 100]}
  maximum: {low: [0, 0, 20, 45], average: [20, 45, 55, 80], high: [55, 80, 100, 100]}
  spread: {low: [0, 0, 20, 45], average: [20, 45, 55, 80], high: [55, 80, 100, 100]}
  minimum: {low: [0, 0, 20, 45], average: [20, 45, 55, 80], high: [55, 80, 100, 100]}
stage:
  normal: [0, 0, 15, 25]
  mild: [15, 25, 35, 45]
  moderate: [35, 45, 55, 65]
  severe: [55, 65, 75, 85]
  proliferative: [75, 85, 100, 100]
rules:
  - if mean is low and spread is low then normal
  - if mean is low and spread is average then mild
  - if mean is average and spread is low then mild
  - if mean is average and spread is average then moderate
  - if mean is low and spread is high then moderate
  - if mean is high and spread is low then moderate
  - if mean is average and spread is high then severe
  - if mean is high and spread is average then severe
  - if mean is high and spread is high then proliferative
  - if maximum is low and minimum is low then normal
  - if maximum is high and minimum is average then severe
  - if maximum is high and minimum is high then proliferative
