# Snakemake reads this for every run.
rerun-incomplete: true
# The workflow holds a lock of its own, which a killed run does not leave behind.
nolock: true
scheduler: greedy
