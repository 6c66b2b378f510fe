from snakemake.utils import min_version

min_version("9.27")

# A config that names datasets or studies of its own replaces the demo.
if "datasets" not in config and "studies" not in config:

    configfile: workflow.source_path("config/config.yaml")


report: "workflow/report/workflow.rst"


include: "workflow/rules/common.smk"
include: "workflow/rules/datasets.smk"
include: "workflow/rules/features.smk"
include: "workflow/rules/splits.smk"
include: "workflow/rules/models.smk"
include: "workflow/rules/evaluation.smk"
include: "workflow/rules/reports.smk"


AUDITS = expand([*rules.audit_dataset.output, *rules.contact_sheet.output], dataset=DATASETS)


rule all:
    """Every study's tables, report, model and provenance, and every dataset's audit."""
    input:
        list_study_outputs,
        expand(rules.publish_dataset.output, dataset=DATASETS),
        rules.index.output if STUDIES else [],
        AUDITS,


rule audit:
    """The datasets' manifests, contact sheets and audits, without any network."""
    input:
        AUDITS,


rule download:
    """All the weights, for a machine that will be offline later."""
    input:
        lambda wildcards: list_planned_outputs("weights", rules.weights.output.weights),


rule leaderboards:
    """Every leaderboard, without reports or model directories."""
    input:
        expand(rules.statistics.output.leaderboard, study=STUDIES),
        expand(rules.history.output.scored_models, study=STUDIES),


onstart:
    start_run()


onerror:
    session.print_failures()


onsuccess:
    print(*session.format_summary(RESULTS, DATASETS, STUDIES), sep="\n", file=sys.stderr)
