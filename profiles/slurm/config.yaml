# The account and partitions are set under `slurm:` in your config, not here.
executor: slurm
jobs: 100
local-cores: 2
# A killed job is retried with twice the memory and time. Bad input is not retried, and a training
# that saved a checkpoint before its time limit continues without using a retry.
retries: 2
keep-going: true
latency-wait: 60
rerun-incomplete: true
nolock: true
scheduler: greedy
# Small steps share a job: at most this many, on at most this many cores.
group-components:
  audits: 8
  embeddings: 8
  features: 4
  fits: 4
  gpu_embeddings: 8
  gpu_features: 4
cores: 4
slurm-init-seconds-before-status-checks: 5
seconds-between-status-checks: 5
# SLURM itself restarts a pre-empted job.
slurm-requeue: true
