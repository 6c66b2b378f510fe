"""SLURM: its settings, its queue, and our changes to Snakemake's executor."""
