"""`fundusflow predict`."""

import os
import shlex
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fundusflow.cli import prediction_outputs
from fundusflow.cli.prediction_tables import format_case_table, format_photograph_table
from fundusflow.common.errors import UserError, format_first_items
from fundusflow.datasets.name_pattern import NamePattern
from fundusflow.images.codec import encode_jpeg
from fundusflow.images.locations import expand_directories, is_image, split_location
from fundusflow.models import Case, Grade, Model, cases_of
from fundusflow.models.advice import build_advice, is_photograph
from fundusflow.models.cases import Unit, build_missing_field_error, build_photograph_case
from fundusflow.models.heatmap import draw_evidence

_MAX_STEM_LENGTH = 150


def predict(
    model: str,
    images: list[str],
    output: Path | None,
    heatmaps: Path | None,
    page: Path | None,
    name_pattern: str | None,
    by: Unit | None,
    threads: int | None,
    single_visit: bool = False,
) -> int:
    """Grade the images and write the outputs. Return 1 if no input was a fundus photograph."""
    paths = _list_inputs(images, outputs=[path for path in (output, page, heatmaps) if path])
    heat_map_paths = _name_heat_maps(paths, heatmaps) if heatmaps else []
    prediction_outputs.check_outputs(
        table=output, page=page, heat_maps=heat_map_paths, inputs=paths
    )
    if by:
        _check_name_pattern(paths, name_pattern, by)
    elif single_visit:
        raise UserError("--single-visit needs --by eye or --by patient.")
    review_page = None
    if page:
        from fundusflow.report.review_page import ReviewPage  # Only the page needs Jinja.

        review_page = ReviewPage(len(paths))

    loaded_model = Model(model, threads)
    results = loaded_model.predict(
        paths, name_pattern=name_pattern, pictures=bool(page), heat_maps=bool(heatmaps)
    )
    grades = []
    for index, grade in enumerate(results):
        if heatmaps and grade.image is not None:
            jpeg = encode_jpeg(draw_evidence(grade, grade.image), quality=90)
            prediction_outputs.write_heat_map(heat_map_paths[index], jpeg)
        if review_page:
            review_page.add_picture(grade)
        grades.append(replace(grade, image=None, heat_map=None, lesions=None))

    target = loaded_model.description.target
    if by:
        cases = cases_of(grades, target, by, single_visit=single_visit)
        table = format_case_table(cases, loaded_model, by)
    else:
        cases = [build_photograph_case(grade, target) for grade in grades]
        table = format_photograph_table(grades, loaded_model, with_patients=bool(name_pattern))
    if output:
        prediction_outputs.check_replaceable(output)  # It may have been edited during grading.
        prediction_outputs.write_table(output, table)
    else:
        sys.stdout.write(table.decode())
    advice = build_advice(loaded_model, grades, cases)
    if page and review_page:
        html = review_page.render(loaded_model, cases, advice.sentences, by)
        prediction_outputs.write_page(page, html.encode(errors="replace"))

    messages = [_summarise_decisions(grades, "input")]
    if by:
        messages.append(_summarise_decisions(cases, by))
        if not single_visit and any(map(_has_undated_repeats, cases)):
            messages.append(
                "Photographs without a visit or date were not averaged. Add {date} to"
                " --name-pattern, or give --single-visit if they are all from one visit."
            )
    messages.append(" ".join(advice.sentences))
    if advice.should_adapt:
        messages.append(
            "To adapt the model, label 60 to 100 of this camera's photographs, and run: fundusflow"
            f" adapt {shlex.quote(model)} PHOTOGRAPHS --labels LABELS.csv -o NEW_MODEL"
        )
    print("\n".join(messages), file=sys.stderr)
    return 0 if any(map(is_photograph, grades)) else 1


def _list_inputs(images: list[str], outputs: list[Path]) -> list[str]:
    """List the files to grade, without those that an earlier run wrote to `outputs`."""
    real_outputs = {path.resolve() for path in outputs}
    named_paths = set(images)

    def is_output(path: str) -> bool:
        real_path = Path(os.path.realpath(path))
        if path in named_paths or real_outputs.isdisjoint({real_path, real_path.parent}):
            return False
        return prediction_outputs.is_unedited_output(real_path)

    paths = [path for path in expand_directories(images) if not is_output(path)]
    if not any(os.path.isfile(split_location(path)[0]) for path in paths):
        raise UserError(
            f"no regular file to grade in {format_first_items(images)}. Check the path."
        )
    return paths


def _name_heat_maps(paths: list[str], directory: Path) -> list[Path]:
    return [
        directory / f"{number:05}-{Path(path).stem[:_MAX_STEM_LENGTH]}-heat.jpg"
        for number, path in enumerate(paths, 1)
    ]


def _check_name_pattern(paths: list[str], name_pattern: str | None, by: Unit) -> None:
    """Fail before grading if a file is not DICOM and its name gives no patient or eye."""
    fields = NamePattern(name_pattern).fields if name_pattern else []
    untagged_paths = [
        path
        for path in paths
        if is_image(path) and not path.lower().endswith((".dcm", ".dicom", ".dic"))
    ]
    for field in ("patient", by):
        if untagged_paths and field not in fields:
            raise build_missing_field_error(field, untagged_paths)


def _has_undated_repeats(case: Case) -> bool:
    eyes = [grade.eye for grade in case.photographs if grade.eye]
    return not case.visit and len(set(eyes)) < len(eyes)


def _summarise_decisions(results: Sequence[Grade | Case], unit: str) -> str:
    counts = Counter(result.refer for result in results)
    noun = unit if len(results) == 1 else f"{unit}s"
    return (
        f"{len(results):,} {noun}: {counts[True]:,} to refer, {counts[False]:,} cleared,"
        f" {counts[None]:,} cannot tell."
    )
