LISTING = "results/datasets/{dataset}/listing.csv"
SOURCE = "results/datasets/{dataset}/source.json"


rule draw:
    """Draw a synthetic dataset."""
    output:
        archive="results/images/{dataset}/{drawing}.zip",
    log:
        "results/logs/draw/{dataset}/{drawing}.log",
    conda:
        ENVIRONMENT
    threads: get_threads("draw")
    resources:
        **get_resources("draw"),
    params:
        **get_params("draw"),
    shell:
        STEP


# A rule for each dataset, so that graphs show its real paths. What reads a listing takes it as
# `ancient`, since its own name holds the hash of the part that it reads.
for dataset, files in DATASETS.items():

    rule:
        """List the photographs, with their labels and checksums."""
        name:
            f"list_{dataset}"
        input:
            **declare_photographs(dataset),
            labels=[declare_user_file(path) for path in files.labels],
            first_run=FIRST_RUN,
        output:
            listing=LISTING,
            source=SOURCE,
        log:
            "results/logs/listing/{dataset}.log",
        wildcard_constraints:
            dataset=re.escape(dataset),
        localrule: True
        conda:
            ENVIRONMENT
        threads: get_threads("listing")
        resources:
            **get_resources("listing"),
        params:
            **get_params("listing"),
        shell:
            STEP


rule crop:
    """Decode each photograph once, at reduced scale, and crop it to the retina."""
    input:
        **gather_inputs("crop", originals=USER_FILES, photographs=rules.draw.output.archive),
        listing=ancient(LISTING),
        source=ancient(SOURCE),
    output:
        archive_path="results/images/{dataset}/{crops}/{shard}.zip",
    log:
        "results/logs/crop/{dataset}/{crops}/{shard}.log",
    priority: EARLY
    group:
        "images"
    conda:
        ENVIRONMENT
    threads: get_threads("crop")
    resources:
        **get_resources("crop"),
    params:
        **get_params("crop"),
    shell:
        STEP


rule duplicates:
    """Find copies of one photograph, however altered, and confirm them on the pixels."""
    input:
        **gather_inputs("duplicates", crops=rules.crop.output.archive_path),
    output:
        pairs="results/duplicates/{pool}.csv",
    log:
        "results/logs/duplicates/{pool}.log",
    priority: EARLY
    group:
        "tables"
    conda:
        ENVIRONMENT
    threads: get_threads("duplicates")
    resources:
        **get_resources("duplicates"),
    params:
        **get_params("duplicates"),
    shell:
        STEP


rule manifest:
    """List the usable images, group patients and duplicates, and explain each exclusion."""
    input:
        **gather_inputs(
            "manifest", crops=rules.crop.output.archive_path, pairs=rules.duplicates.output.pairs
        ),
        listing=ancient(LISTING),
    output:
        manifest="results/datasets/{dataset}/versions/{labels}/manifest.csv",
        excluded="results/datasets/{dataset}/versions/{labels}/excluded.csv",
        duplicates="results/datasets/{dataset}/versions/{labels}/duplicates.csv",
    log:
        "results/logs/manifest/{dataset}/{labels}.log",
    group:
        "tables"
    conda:
        ENVIRONMENT
    threads: get_threads("manifest")
    resources:
        **get_resources("manifest"),
    params:
        **get_params("manifest"),
    shell:
        STEP


rule publish_dataset:
    """Put the current manifest under its fixed name."""
    input:
        **gather_inputs(
            "publish_dataset",
            current_manifest=rules.manifest.output.manifest,
            current_excluded=rules.manifest.output.excluded,
            current_duplicates=rules.manifest.output.duplicates,
        ),
        listing=LISTING,
    output:
        manifest="results/datasets/{dataset}/manifest.csv",
        excluded="results/datasets/{dataset}/excluded.csv",
        duplicates="results/datasets/{dataset}/duplicates.csv",
    log:
        "results/logs/publish_dataset/{dataset}.log",
    localrule: True
    conda:
        ENVIRONMENT
    threads: get_threads("publish_dataset")
    resources:
        **get_resources("publish_dataset"),
    params:
        **get_params("publish_dataset"),
    shell:
        STEP
