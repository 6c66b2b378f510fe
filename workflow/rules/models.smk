rule baselines:
    """Score the majority class, and a model that sees only size, aspect and brightness."""
    input:
        cohort=rules.cohort.output.cohort,
        folds=rules.splits.output.folds,
    output:
        scores="results/fits/{cohort}/{split}/{baselines}/baselines.csv",
        metrics="results/fits/{cohort}/{split}/{baselines}/metrics.csv",
    log:
        "results/logs/baselines/{cohort}/{split}/{baselines}.log",
    group:
        "tables"
    conda:
        ENVIRONMENT
    threads: get_threads("baselines")
    resources:
        **get_resources("baselines"),
    params:
        **get_params("baselines"),
    shell:
        STEP


rule train:
    """Train a network on one fold's training images, and test it on the rest."""
    input:
        **gather_inputs(
            "train", images=rules.prepare.output.archive_path, weights=rules.weights.output.weights
        ),
        folds=rules.splits.output.folds,
    output:
        scores="results/fits/{cohort}/{split}/{model}/fold-{fold}/scores.csv",
        history="results/fits/{cohort}/{split}/{model}/fold-{fold}/history.csv",
        embeddings="results/fits/{cohort}/{split}/{model}/fold-{fold}/embeddings.npz",
        head="results/fits/{cohort}/{split}/{model}/fold-{fold}/head.safetensors",
        network=directory("results/fits/{cohort}/{split}/{model}/fold-{fold}/network"),
    log:
        "results/logs/train/{cohort}/{split}/{model}/{fold}.log",
    conda:
        ENVIRONMENT
    threads: get_threads("train")
    resources:
        **get_resources("train"),
    params:
        **get_params("train"),
    shell:
        STEP


rule fit:
    """Fit and calibrate a classifier on each fold's training features, and test it on the rest."""
    input:
        **gather_inputs(
            "fit",
            features=rules.features.output.features,
            embeddings=rules.train.output.embeddings,
        ),
        folds=rules.splits.output.folds,
    output:
        scores="results/fits/{cohort}/{split}/{model}/scores.csv",
        head="results/fits/{cohort}/{split}/{model}/head.safetensors",
        details="results/fits/{cohort}/{split}/{model}/details.json",
    log:
        "results/logs/fit/{cohort}/{split}/{model}.log",
    group:
        get_group_if_short("fit", "fits")
    conda:
        ENVIRONMENT
    threads: get_threads("fit")
    resources:
        **get_resources("fit"),
    params:
        **get_params("fit"),
    shell:
        STEP


rule embed:
    """Pass external images through a trained network."""
    input:
        network=rules.train.output.network,
        images=rules.prepare.output.archive_path,
    output:
        features="results/fits/{cohort}/{split}/{model}/fold-{fold}/{dataset}/{crops}/{images}/{pooling}/{shard}.npz",
    log:
        "results/logs/embed/{cohort}/{split}/{model}/{fold}/{dataset}/{crops}/{images}/{pooling}/{shard}.log",
    group:
        get_group_if_short("embed", "embeddings")
    conda:
        ENVIRONMENT
    threads: get_threads("embed")
    resources:
        **get_resources("embed"),
    params:
        **get_params("embed"),
    shell:
        STEP


rule export_features:
    """Write a backbone's features by image, for your own rules."""
    input:
        **gather_inputs("export_features", shards=rules.features.output.features),
        cohort=rules.publish_splits.output.cohort,
    output:
        features="results/studies/{study}/features/{backbone}.npz",
    log:
        "results/logs/export_features/{study}/{backbone}.log",
    conda:
        ENVIRONMENT
    threads: get_threads("export_features")
    resources:
        **get_resources("export_features"),
    params:
        **get_params("export_features"),
    shell:
        STEP


SCORES = [rules.baselines.output.scores, rules.fit.output.scores, rules.train.output.scores]
HEADS = [rules.fit.output.head, rules.train.output.head]


rule predictions:
    """Gather all models' predictions, set their referral thresholds, and add the ensembles."""
    input:
        **gather_inputs("predictions", scores=SCORES, other_scores=SCORES, imported=USER_FILES),
        splits=rules.publish_splits.output.splits,
        cohort=rules.publish_splits.output.cohort,
    output:
        predictions="results/studies/{study}/predictions.csv",
        protocols="results/studies/{study}/protocols.csv",
    log:
        "results/logs/predictions/{study}.log",
    group:
        "study"
    conda:
        ENVIRONMENT
    threads: get_threads("predictions")
    resources:
        **get_resources("predictions"),
    params:
        **get_params("predictions"),
    shell:
        STEP


rule external:
    """Score every model, as it would be shipped, on the external datasets."""
    input:
        **gather_inputs(
            "external",
            heads=HEADS,
            external_features=[rules.features.output.features, rules.embed.output.features],
        ),
        cohort=rules.publish_splits.output.cohort,
    output:
        external="results/studies/{study}/external.csv",
    log:
        "results/logs/external/{study}.log",
    group:
        "study"
    conda:
        ENVIRONMENT
    threads: get_threads("external")
    resources:
        **get_resources("external"),
    params:
        **get_params("external"),
    shell:
        STEP


rule held_out_test:
    """Score the one `test_model`, as it would be shipped, on the held-out patients."""
    input:
        **gather_inputs(
            "held_out_test",
            held_out=rules.cohort.output.held_out,
            heads=HEADS,
            features=[rules.features.output.features, rules.embed.output.features],
        ),
    output:
        predictions="results/studies/{study}/held_out_predictions.csv",
        cohort="results/studies/{study}/held_out_cohort.csv",
    log:
        "results/logs/held_out_test/{study}.log",
    group:
        "study"
    conda:
        ENVIRONMENT
    threads: get_threads("held_out_test")
    resources:
        **get_resources("held_out_test"),
    params:
        **get_params("held_out_test"),
    shell:
        STEP
