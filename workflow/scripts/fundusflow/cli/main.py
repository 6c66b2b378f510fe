"""Parse the command line, and turn a `UserError` into one line."""

import argparse
import errno
import sys
from importlib import import_module
from pathlib import Path

from fundusflow import __version__
from fundusflow.common.errors import UserError
from fundusflow.common.process import tune_process


def main(arguments: list[str] | None = None) -> int:
    """Run the command in `arguments`, or else in `sys.argv`, and return its exit status."""
    if arguments is None:
        arguments = sys.argv[1:]
        sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
        if arguments[:1] in (["predict"], ["adapt"]):
            tune_process()
    if arguments[:1] == ["run"]:
        options = {"command": "run", "arguments": arguments[1:]}
    else:
        options = vars(_build_parser().parse_args(arguments))
    command = str(options.pop("command"))
    try:
        # Each command is the function of the same name in its own module, imported on demand.
        run_command = getattr(import_module(f"fundusflow.cli.{command}"), command)
        return int(run_command(**options))
    except UserError as error:
        print(f"fundusflow: {error}", file=sys.stderr)
    except OSError as error:
        print(f"fundusflow: {_describe_os_error(error)}", file=sys.stderr)
    return 1


def _describe_os_error(error: OSError) -> str:
    cause = error.strerror or str(error)
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"cannot write {error.filename or 'the output'}: {cause}. Free some disk space."
    return f"{error.filename}: {cause}. Check the path." if error.filename else f"{cause}."


def _build_parser() -> argparse.ArgumentParser:
    description = "Compare diabetic retinopathy graders without leaks. For research use only."
    parser = argparse.ArgumentParser(prog="fundusflow", description=description)
    parser.add_argument("--version", action="version", version=f"fundusflow {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    init = commands.add_parser("init", help="write a commented config and a SLURM profile here")
    init.add_argument("path", nargs="?", type=Path, help="a dataset; without one, the demo")
    init.add_argument(
        "--format", dest="kind", help="its format, if it cannot be told from its files"
    )
    init.add_argument("--labels", type=Path, help="its table of grades, for the format `table`")

    commands.add_parser("run", help="run the workflow; all arguments go to Snakemake")

    doctor = commands.add_parser("doctor", help="check the install, the data and the cluster")
    doctor.add_argument("--configfile", type=Path, help="by default, config.yaml or the demo")
    doctor.add_argument("--local", action="store_true", help="check this machine, and not SLURM")
    doctor.add_argument(
        "--gpu", action="store_true", help="check and time every recipe's networks on this GPU"
    )
    doctor.add_argument(
        "--wait", type=float, default=45, metavar="SECONDS", help="for SLURM to run its tiny jobs"
    )

    rank = commands.add_parser("rank", help="rank a table of model, fold and metrics")
    rank.add_argument("scores", type=Path, help="CSV, TSV or xlsx")
    rank.add_argument("--metric", default="accuracy", help="the metric to cluster on")
    rank.add_argument("--design", default="corrected", choices=["corrected", "blocks", "oneway"])
    rank.add_argument("--alpha", default=0.05, type=float)
    for option, help_text in {
        "--borda": "the metrics that vote",
        "--higher": "metrics where higher is better, if their names do not say",
        "--lower": "metrics where lower is better",
    }.items():
        rank.add_argument(
            option, nargs="+", action="extend", default=[], metavar="METRIC", help=help_text
        )
    rank.add_argument("--repeats", type=int, metavar="N", help="if the folds are of N repeats")

    predict = commands.add_parser("predict", help="grade photographs with a trained model")
    predict.add_argument("model", help="builtin, results/studies/NAME/model, or a copy of one")
    predict.add_argument("images", nargs="+", help="files and folders")
    predict.add_argument("-o", "--output", type=Path, help="a CSV file; by default it is printed")
    predict.add_argument("--heatmaps", type=Path, metavar="FOLDER", help="draw the evidence")
    predict.add_argument("--page", type=Path, metavar="HTML", help="a page to review them on")
    predict.add_argument("--by", choices=["eye", "patient"], help="one row for each visit")
    predict.add_argument(
        "--single-visit", action="store_true", help="undated photographs are from one visit"
    )

    adapt = commands.add_parser("adapt", help="recalibrate a model folder on a clinic's labels")
    adapt.add_argument("model", help="builtin, or a model directory; it is not modified")
    adapt.add_argument("images", nargs="+", help="files and folders, or one zip")
    adapt.add_argument("--labels", type=Path, required=True, help="as for the format `table`")
    adapt.add_argument("-o", "--output", type=Path, required=True, help="the new model folder")
    adapt.add_argument(
        "--columns", nargs="+", default=[], metavar="ROLE=HEADER", help="as in image=File"
    )
    adapt.add_argument(
        "--value-map", nargs="+", metavar="COLUMN:VALUE=REPLACEMENT", help="as in grade:normal=0"
    )
    adapt.add_argument("--rename-columns", nargs="+", metavar="OLD=NEW", help="rename headers")
    adapt.add_argument("--no-header", action="store_true", help="the table has no header row")
    adapt.add_argument("--sheet", help="the workbook's sheet, if several hold grades")
    adapt.add_argument("--scale", help="how grades are numbered, such as 1-5")
    adapt.add_argument("--no-patients", action="store_true", help="the patients are not known")
    adapt.add_argument("--sensitivity", type=float, help="to aim for; by default the model's")
    for command in (predict, adapt):
        command.add_argument("--name-pattern", help='such as "{patient}_{eye}_{shot}"')
        command.add_argument("--threads", type=int, choices=range(1, 1025), metavar="N")

    verify = commands.add_parser(
        "verify", help="check studies' files and folds, and recompute their tables"
    )
    verify.add_argument(
        "path", nargs="?", type=Path, default=Path(), help="a project, a study or an exported zip"
    )
    verify.add_argument("--no-images", action="store_true", help="skip the original photographs")
    verify.add_argument(
        "--data",
        action="append",
        default=[],
        metavar="[NAME=]PATH",
        help="where a dataset lies now, if it has moved",
    )

    export = commands.add_parser("export", help="write a pseudonymised study for a reviewer")
    export.add_argument("study", type=Path, help="results/studies/NAME")
    export.add_argument("-o", "--output", type=Path, required=True, help="the zip file to write")
    export.add_argument("--overwrite", action="store_true", help="replace the zip and its key")

    diff = commands.add_parser("diff", help="compare two studies, or two runs of one")
    for name, metavar in (("first", "A"), ("second", "B")):
        diff.add_argument(
            name, type=Path, metavar=metavar, help="a study, a run in results/history, or a zip"
        )
    diff.add_argument("--check", action="store_true", help="exit with 1 unless B matches A")

    clean = commands.add_parser("clean", help="list the artefacts that no study uses")
    clean.add_argument("path", nargs="?", type=Path, default=Path(), help="a results folder")
    clean.add_argument("--yes", action="store_true", help="remove them")
    return parser
