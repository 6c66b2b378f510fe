rule prepare:
    """Resize the crops for a network, and apply Graham's or another filter."""
    input:
        crops=rules.crop.output.archive_path,
    output:
        archive_path="results/images/{dataset}/{crops}/{images}/{shard}.zip",
    log:
        "results/logs/prepare/{dataset}/{crops}/{images}/{shard}.log",
    priority: EARLY
    group:
        "images"
    conda:
        ENVIRONMENT
    threads: get_threads("prepare")
    resources:
        **get_resources("prepare"),
    params:
        **get_params("prepare"),
    shell:
        STEP


rule weights:
    """Fetch or copy pretrained weights, on the submit host, since nodes may be offline."""
    input:
        **gather_inputs("weights", local=USER_FILES, code=USER_FILES),
    output:
        weights="results/weights/{weights}/weights.safetensors",
    log:
        "results/logs/weights/{weights}.log",
    localrule: True
    conda:
        ENVIRONMENT
    threads: get_threads("weights")
    resources:
        **get_resources("weights"),
    params:
        **get_params("weights"),
    shell:
        STEP


rule convert:
    """Convert a backbone to ONNX, for CPUs and for the model directory."""
    input:
        weights=rules.weights.output.weights,
    output:
        onnx="results/weights/{weights}/{network}.onnx",
    log:
        "results/logs/convert/{weights}/{network}.log",
    conda:
        ENVIRONMENT
    threads: get_threads("convert")
    resources:
        **get_resources("convert"),
    params:
        **get_params("convert"),
    shell:
        STEP


rule features:
    """Pass the images through a frozen backbone, once for all folds."""
    input:
        **gather_inputs(
            "features", onnx=rules.convert.output.onnx, weights=rules.weights.output.weights
        ),
        images=rules.prepare.output.archive_path,
    output:
        features="results/features/{dataset}/{crops}/{images}/{backbone}/{shard}.npz",
    log:
        "results/logs/features/{dataset}/{crops}/{images}/{backbone}/{shard}.log",
    group:
        get_group_if_short("features", "features")
    conda:
        ENVIRONMENT
    threads: get_threads("features")
    resources:
        **get_resources("features"),
    params:
        **get_params("features"),
    shell:
        STEP
