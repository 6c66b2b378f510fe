"""The names of the source's functions start with a verb."""

import ast

import pytest

from fundusflow.common.layout import PACKAGE

MIN_VERB_SHARE = 0.95
# Add a word only if it is used as a verb.
VERBS = """
    acquire adapt add adjust aggregate align allows answer append apply are arrange ask assemble
    assign augment average bin bind blur build can cancel centre change check choose classify
    clean clear close cluster collapse collect combine compare compile complete compose compute
    concatenate configure construct contains convert copy count create crop cut decide decode
    delete describe detect disable divide download draw drop dump embed enable encode escape
    estimate evict exclude exit expand explain export extend extract fetch fill find finish fit
    flatten flip follow format freeze generate get group guess handle has hash have hold
    identify ignore import index infer initialize insert install interpolate interpret interrupt
    invert is iterate join joins judge keep keeps launch lay learn limit link list load locate
    lock look make map mark match may measure merge migrate move name normalise number open
    order oversample pad pair parse pin plan plot pool predict prefix prepare preprocess print
    process pseudonymise publish query quote rank read recommend recompute record recover redact
    redirect refuse register reject remove rename render repeats replace report require resample
    rescale resembles reshape resize resolve restore round run sample save scale score screen
    seek select serialize set shorten show simulate solve sort spans split spread stack
    standardise store stretch strip submit subsample suggest summarise summarize tabulate take
    time tokenise trace train transform translate try tune unescape update upload validate
    verify view visit wait warn warp was watch whiten withhold wrap write
"""
# Python, io.RawIOBase, torch, timm and Snakemake's executor interface dictate these names.
IMPOSED_NAMES = {
    "additional_general_args",
    "forward",
    "forward_features",
    "main",
    "readable",
    "readinto",
    "seekable",
    "shutdown",
}
PROPERTY_DECORATORS = {"property", "cached_property"}


def list_function_names(source):
    """Return the names of all functions and methods, without properties and imposed names."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            decorators = {ast.unparse(decorator) for decorator in node.decorator_list}
            is_imposed = node.name in IMPOSED_NAMES or node.name.startswith("__")
            if not is_imposed and not decorators & PROPERTY_DECORATORS:
                names.append(node.name)
    return names


def starts_with_verb(name):
    return name.lstrip("_").split("_")[0] in VERBS.split()


@pytest.mark.parametrize(
    ("name", "expected"),
    [("compute_sha256", True), ("_read_text", True), ("sha256_of", False), ("reader", False)],
)
def test_checker_recognises_verbs(name, expected):
    assert starts_with_verb(name) == expected


def test_function_names_start_with_verb():
    names = []
    for path in PACKAGE.rglob("*.py"):
        names += list_function_names(path.read_text("utf-8"))
    other_names = sorted(name for name in names if not starts_with_verb(name))
    verb_share = 1 - len(other_names) / len(names)
    assert verb_share >= MIN_VERB_SHARE, other_names
