rule seen:
    """Find the images that a bundled backbone was trained on, which the statistics exclude."""
    input:
        **gather_inputs(
            "seen",
            crops=rules.crop.output.archive_path,
            external=rules.external.output.external,
            held_out_cohort=rules.held_out_test.output.cohort,
        ),
        cohort=rules.publish_splits.output.cohort,
        predictions=rules.predictions.output.predictions,
        protocols=rules.predictions.output.protocols,
    output:
        seen="results/studies/{study}/seen.csv",
        without_seen="results/studies/{study}/without_seen.csv",
    log:
        "results/logs/seen/{study}.log",
    group:
        "study"
    conda:
        ENVIRONMENT
    threads: get_threads("seen")
    resources:
        **get_resources("seen"),
    params:
        **get_params("seen"),
    shell:
        STEP


rule statistics:
    """Score, rank and compare the models on every set of test data, with confidence intervals."""
    input:
        **gather_inputs(
            "statistics",
            external=rules.external.output.external,
            held_out_predictions=rules.held_out_test.output.predictions,
            held_out_cohort=rules.held_out_test.output.cohort,
            seen=rules.seen.output.seen,
        ),
        predictions=rules.predictions.output.predictions,
        protocols=rules.predictions.output.protocols,
        splits=rules.publish_splits.output.splits,
        cohort=rules.publish_splits.output.cohort,
    output:
        leaderboard=report(
            "results/studies/{study}/leaderboard.csv",
            caption="../report/rank.rst",
            category="{study}",
        ),
        metrics="results/studies/{study}/metrics.csv",
        fold_summary="results/studies/{study}/fold_summary.csv",
        selection="results/studies/{study}/selection.csv",
        clusters="results/studies/{study}/clusters.csv",
        selection_bias="results/studies/{study}/selection_bias.csv",
        estimates="results/studies/{study}/estimates.csv",
        comparisons="results/studies/{study}/comparisons.csv",
        differences="results/studies/{study}/differences.csv",
        screening="results/studies/{study}/screening.csv",
        subgroups="results/studies/{study}/subgroups.csv",
        sites="results/studies/{study}/sites.csv",
        readers="results/studies/{study}/readers.csv",
        curves="results/studies/{study}/curves.csv",
        confusion="results/studies/{study}/confusion.csv",
        protocol_metrics="results/studies/{study}/protocol_metrics.csv",
        confounders="results/studies/{study}/confounders.csv",
        misclassifications="results/studies/{study}/misclassifications.csv",
        training_overlap="results/studies/{study}/training_overlap.csv",
        stage_clusters="results/studies/{study}/stage_clusters.csv",
        replication="results/studies/{study}/replication.csv",
        paper_questions="results/studies/{study}/paper_questions.csv",
        statistics="results/studies/{study}/statistics.json",
    log:
        "results/logs/statistics/{study}.log",
    group:
        "study"
    conda:
        ENVIRONMENT
    threads: get_threads("statistics")
    resources:
        **get_resources("statistics"),
    params:
        **get_params("statistics"),
    shell:
        STEP


rule fingerprint:
    """Describe how the training photographs look, so that a model can notice another camera."""
    input:
        **gather_inputs("fingerprint", crops=rules.crop.output.archive_path),
        folds=rules.splits.output.folds,
    output:
        fingerprint="results/fits/{cohort}/{split}/{fingerprint}/fingerprint.safetensors",
    log:
        "results/logs/fingerprint/{cohort}/{split}/{fingerprint}.log",
    group:
        "tables"
    conda:
        ENVIRONMENT
    threads: get_threads("fingerprint")
    resources:
        **get_resources("fingerprint"),
    params:
        **get_params("fingerprint"),
    shell:
        STEP


rule model:
    """Copy the winner's final fit and its OOD detector into a self-contained directory."""
    input:
        **gather_inputs(
            "model",
            heads=HEADS,
            details=rules.fit.output.details,
            trunks=[rules.convert.output.onnx, rules.train.output.network],
            fingerprint=rules.fingerprint.output.fingerprint,
            seen=rules.seen.output.seen,
        ),
        splits=rules.publish_splits.output.splits,
        cohort=rules.publish_splits.output.cohort,
        leaderboard=rules.statistics.output.leaderboard,
        estimates=rules.statistics.output.estimates,
        training_overlap=rules.statistics.output.training_overlap,
    output:
        model_directory=directory("results/studies/{study}/model"),
    log:
        "results/logs/model/{study}.log",
    group:
        "study"
    conda:
        ENVIRONMENT
    threads: get_threads("model")
    resources:
        **get_resources("model"),
    params:
        **get_params("model"),
    shell:
        STEP


rule external_clearance:
    """Count the photographs of each external dataset that the shipped model would clear."""
    input:
        **gather_inputs("external_clearance", crops=rules.crop.output.archive_path),
        model=rules.model.output.model_directory,
        external=rules.external.output.external,
        cohort=rules.publish_splits.output.cohort,
    output:
        clearance="results/studies/{study}/external_clearance.csv",
    log:
        "results/logs/external_clearance/{study}.log",
    group:
        "study"
    conda:
        ENVIRONMENT
    threads: get_threads("external_clearance")
    resources:
        **get_resources("external_clearance"),
    params:
        **get_params("external_clearance"),
    shell:
        STEP
