rule contact_sheet:
    """Show a dataset's photographs before and after preprocessing."""
    input:
        **gather_inputs("contact_sheet", crops=rules.crop.output.archive_path),
        manifest=rules.publish_dataset.output.manifest,
    output:
        sheet="results/datasets/{dataset}/contact_sheet.jpg",
    log:
        "results/logs/contact_sheet/{dataset}.log",
    group:
        "audits"
    conda:
        ENVIRONMENT
    threads: get_threads("contact_sheet")
    resources:
        **get_resources("contact_sheet"),
    params:
        **get_params("contact_sheet"),
    shell:
        STEP


rule audit_dataset:
    """Report a dataset's exclusions, classes, sizes, duplicates and shortcut baseline."""
    input:
        **gather_inputs(
            "audit_dataset",
            crops=rules.crop.output.archive_path,
            pooled=rules.cohort.output.cohort,
            pooled_left_out=rules.cohort.output.left_out,
            folds=rules.splits.output.folds,
            baselines=rules.baselines.output.metrics,
        ),
        manifest=rules.publish_dataset.output.manifest,
        excluded=rules.publish_dataset.output.excluded,
        duplicates=rules.publish_dataset.output.duplicates,
        source_record=SOURCE,
    output:
        page=report(
            "results/datasets/{dataset}/audit.html",
            caption="../report/audit_dataset.rst",
            category="{dataset}",
        ),
    log:
        "results/logs/audit_dataset/{dataset}.log",
    group:
        "audits"
    conda:
        ENVIRONMENT
    threads: get_threads("audit_dataset")
    resources:
        **get_resources("audit_dataset"),
    params:
        **get_params("audit_dataset"),
    shell:
        STEP


rule history:
    """Keep this run in results/history, and count the models ever scored on these patients."""
    input:
        **gather_inputs(
            "history",
            external=rules.external.output.external,
            held_out_predictions=rules.held_out_test.output.predictions,
            held_out_cohort=rules.held_out_test.output.cohort,
        ),
        leaderboard=rules.statistics.output.leaderboard,
        predictions=rules.predictions.output.predictions,
        protocols=rules.predictions.output.protocols,
        splits=rules.publish_splits.output.splits,
        cohort=rules.publish_splits.output.cohort,
    output:
        scored_models="results/studies/{study}/scored_models.csv",
    log:
        "results/logs/history/{study}.log",
    group:
        "study"
    conda:
        ENVIRONMENT
    threads: get_threads("history")
    resources:
        **get_resources("history"),
    params:
        **get_params("history"),
    shell:
        STEP


rule report:
    """Write a study's report, with its figures, tables, methods and references as files too."""
    input:
        **gather_inputs(
            "report",
            external_clearance=rules.external_clearance.output.clearance,
            manifests=rules.publish_dataset.output.manifest,
            excluded=rules.publish_dataset.output.excluded,
            duplicates=rules.publish_dataset.output.duplicates,
            crops=rules.crop.output.archive_path,
            scores=SCORES,
            histories=rules.train.output.history,
            details=rules.fit.output.details,
            seen=rules.seen.output.seen,
            detector=rules.convert.output.onnx,
            detector_images=rules.prepare.output.archive_path,
        ),
        predictions=rules.predictions.output.predictions,
        statistics=list(rules.statistics.output),
        splits=rules.publish_splits.output.splits,
        cohort=rules.publish_splits.output.cohort,
        left_out=rules.publish_splits.output.left_out,
        scored_models=rules.history.output.scored_models,
        model=rules.model.output.model_directory,
    output:
        report=report(
            "results/studies/{study}/report.html",
            caption="../report/report.rst",
            category="{study}",
        ),
        figures=directory("results/studies/{study}/figures"),
        exports=directory("results/studies/{study}/tables"),
        dag="results/studies/{study}/dag.dot",
        methods="results/studies/{study}/methods.md",
        references="results/studies/{study}/references.bib",
        misclassification_page="results/studies/{study}/misclassifications.html",
    log:
        "results/logs/report/{study}.log",
    group:
        "study"
    conda:
        ENVIRONMENT
    threads: get_threads("report")
    resources:
        **get_resources("report"),
    params:
        **get_params("report"),
    shell:
        STEP


rule study_config:
    """Write a config that repeats this study alone, from any directory."""
    input:
        first_run=FIRST_RUN,
    output:
        config="results/studies/{study}/config.yaml",
    log:
        "results/logs/study_config/{study}.log",
    localrule: True
    conda:
        ENVIRONMENT
    threads: get_threads("study_config")
    resources:
        **get_resources("study_config"),
    params:
        **get_params("study_config"),
    shell:
        STEP


rule provenance:
    """Record a study's settings, versions, devices and checksums, for `fundusflow verify`."""
    input:
        **gather_inputs("provenance", sources=SOURCE, listings=LISTING),
        report=rules.report.output.report,
    output:
        provenance="results/studies/{study}/provenance.json",
    log:
        "results/logs/provenance/{study}.log",
    localrule: True
    conda:
        ENVIRONMENT
    threads: get_threads("provenance")
    resources:
        **get_resources("provenance"),
    params:
        **get_params("provenance"),
    shell:
        STEP


# Those of other configs too, which no rule here makes.
FINISHED = sorted({*STUDIES, *session.list_finished_studies(RESULTS)})


rule index:
    """List every study's question and answer on one page."""
    input:
        leaderboards=expand(rules.statistics.output.leaderboard, study=FINISHED),
        provenances=expand(rules.provenance.output.provenance, study=FINISHED),
        current_reports=expand(rules.report.output.report, study=STUDIES),
    output:
        page="results/index.html",
    log:
        "results/logs/index.log",
    localrule: True
    conda:
        ENVIRONMENT
    threads: get_threads("index")
    resources:
        **get_resources("index"),
    params:
        **get_params("index"),
    shell:
        STEP
