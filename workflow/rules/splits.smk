rule cohort:
    """Pool a study's datasets, give each image its class, and set any held-out patients aside."""
    input:
        **gather_inputs(
            "cohort", manifests=rules.manifest.output.manifest, pairs=rules.duplicates.output.pairs
        ),
    output:
        cohort="results/splits/{cohort}/cohort.csv",
        left_out="results/splits/{cohort}/left_out.csv",
        held_out="results/splits/{cohort}/held_out.csv",
    log:
        "results/logs/cohort/{cohort}.log",
    group:
        "tables"
    conda:
        ENVIRONMENT
    threads: get_threads("cohort")
    resources:
        **get_resources("cohort"),
    params:
        **get_params("cohort"),
    shell:
        STEP


rule split_file:
    """Keep a copy of a published split."""
    input:
        **gather_inputs("split_file", original=USER_FILES),
    output:
        kept="results/splits/{table}.table",
    log:
        "results/logs/split_file/{table}.log",
    localrule: True
    conda:
        ENVIRONMENT
    threads: get_threads("split_file")
    resources:
        **get_resources("split_file"),
    params:
        **get_params("split_file"),
    shell:
        STEP


rule splits:
    """Split by group, once for all models, and add a final fold on all the training data."""
    input:
        **gather_inputs("splits", split_file=rules.split_file.output.kept),
        cohort=rules.cohort.output.cohort,
    output:
        folds="results/splits/{cohort}/{split}/folds.csv",
    log:
        "results/logs/splits/{cohort}/{split}.log",
    group:
        "tables"
    conda:
        ENVIRONMENT
    threads: get_threads("splits")
    resources:
        **get_resources("splits"),
    params:
        **get_params("splits"),
    shell:
        STEP


rule publish_splits:
    """Put a study's folds and images under fixed names, with the external images that are new."""
    input:
        **gather_inputs(
            "publish_splits",
            folds=rules.splits.output.folds,
            pooled=rules.cohort.output.cohort,
            pooled_left_out=rules.cohort.output.left_out,
            pooled_held_out=rules.cohort.output.held_out,
            external_manifests=rules.manifest.output.manifest,
            external_pairs=rules.duplicates.output.pairs,
            # Snakemake checks no job below one that reruns, and does not follow `ancient` inputs.
            # The listing is `ancient` elsewhere, so this edge carries its changes to the study.
            sources=SOURCE,
        ),
    output:
        splits="results/studies/{study}/splits.csv",
        cohort="results/studies/{study}/cohort.csv",
        left_out="results/studies/{study}/left_out.csv",
    log:
        "results/logs/publish_splits/{study}.log",
    localrule: True
    conda:
        ENVIRONMENT
    threads: get_threads("publish_splits")
    resources:
        **get_resources("publish_splits"),
    params:
        **get_params("publish_splits"),
    shell:
        STEP
