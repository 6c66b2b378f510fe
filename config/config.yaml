# Every key is described in config/README.md of the fundusflow repository.

datasets:
  demo:
    format: synthetic  # or aptos, eyepacs, idrid, deepdrid, messidor2, ddr, table, folders
    patients: 60       # the other formats take a path instead

studies:
  demo:
    recipe: hybrid     # or fuzzy, small_cnn, efficientnet_b3, graham_ablation, grader
    dataset: demo
    # The keys below override the recipe's. Remove them if you change the recipe.
    target: referable  # grade 2 or more; or any_dr, or grade
    preprocess: graham # or crop, median, none
    split: {folds: 5, seed: 0}  # or official
    backbones: [mobilenet_v2, efficientnet_b0]
    classifiers: [svm, mlp, knn, decision_tree]
    finetune: []       # networks trained end to end
    ranking: {alpha: 0.05}

device: auto           # or cpu, cuda

slurm:                 # read only under --profile slurm
  account: null
  cpu_partition: null  # the cluster's default
  gpu_partition: gpu   # null on a cluster without GPUs
