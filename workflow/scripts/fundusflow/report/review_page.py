"""The review page that `fundusflow predict --page` writes for a clinician."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from fundusflow.common.errors import UserError
from fundusflow.images.crop import resize_image
from fundusflow.lesions.outlines import COLOURS, Lesions
from fundusflow.models import Case, Grade, Model, Status, StatusKind
from fundusflow.models.cases import Unit
from fundusflow.models.heatmap import HEAT_COLOUR, compute_heat_opacity
from fundusflow.report.page import render_template
from fundusflow.scoring.wording import describe_score

MAX_PHOTOGRAPHS = 10_000
_MAX_FULL_SIZE_PHOTOGRAPHS = 1500
"""Beyond this number the pictures shrink, so that a phone can still hold the page."""
_HEAT_MAP_SIDE = 48


@dataclass(frozen=True)
class _Picture:
    """A photograph and its overlays, which are separate so that the reader can hide them."""

    jpeg: bytes
    width: int
    height: int
    outline_paths: dict[str, str]
    """SVG path data for each kind of lesion."""
    heat_map_png: bytes


@dataclass(frozen=True)
class _Card:
    """One decision, and what caused it."""

    title: str
    case: Case
    cause: str
    comparison: str
    notes: list[str]
    photographs: list[Grade]
    """The deciding photograph comes first."""


@dataclass(frozen=True)
class _Section:
    decision: str
    explanation: str
    cards: list[_Card] = field(default_factory=list)


class ReviewPage:
    """Collects pictures while photographs are graded, and then renders one offline HTML file."""

    def __init__(self, photograph_count: int) -> None:
        if photograph_count > MAX_PHOTOGRAPHS:
            raise UserError(
                f"--page holds at most {MAX_PHOTOGRAPHS:,} images; got {photograph_count:,}."
                " Give fewer."
            )
        self._scale = min(1, math.sqrt(_MAX_FULL_SIZE_PHOTOGRAPHS / photograph_count))
        self._pictures: dict[str, _Picture] = {}
        self._has_outlines = False

    def add_picture(self, grade: Grade) -> None:
        """Keep the picture of `grade`, which serves as both thumbnail and enlargement."""
        if grade.image is None:
            return
        max_side = min(512, (384 if grade.refer is False else 640) * self._scale)
        scale = min(1, max_side / max(grade.image.shape))
        height, width = (round(length * scale) for length in grade.image.shape[:2])
        bgr = cv2.cvtColor(resize_image(grade.image, width, height), cv2.COLOR_RGB2BGR)
        options = [cv2.IMWRITE_JPEG_QUALITY, 75, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
        self._pictures[grade.path] = _Picture(
            jpeg=cv2.imencode(".jpg", bgr, options)[1].tobytes(),
            width=width,
            height=height,
            outline_paths=_trace_outlines(grade.lesions, width, height) if grade.lesions else {},
            heat_map_png=_encode_heat_map(grade),
        )
        self._has_outlines |= grade.lesions is not None

    def render(
        self, model: Model, cases: Sequence[Case], advice: Sequence[str], by: Unit | None
    ) -> str:
        """Return the page, with a card for each of `cases`."""
        sections = {
            "refer": _Section(
                "Refer", "The score reaches the threshold. The highest score comes first."
            ),
            "retake": _Section("Retake", "These could not be graded. Take another photograph."),
            "unsure": _Section(
                "Cannot tell", "The model cannot clear these. A person must grade them."
            ),
            "cleared": _Section(
                "Cleared", "The score is below the threshold. The highest score comes first."
            ),
        }
        for case in sorted(cases, key=lambda case: -(case.score or 0)):
            sections[_select_section(case)].cards.append(_build_card(case, by))
        return render_template(
            "review.html",
            model=model,
            score_meaning=describe_score(model.description.target),
            advice=advice,
            sections={name: section for name, section in sections.items() if section.cards},
            pictures=self._pictures,
            is_grouped=by is not None,
            outline_colours=COLOURS if self._has_outlines else {},
            has_heat_maps=any(picture.heat_map_png for picture in self._pictures.values()),
        )


def _select_section(case: Case) -> str:
    if case.refer is not None:
        return "refer" if case.refer else "cleared"
    return "retake" if case.needs_retake else "unsure"


def _build_card(case: Case, by: Unit | None) -> _Card:
    title = case.photographs[0].path
    if by:
        parts = [case.patient, f"{case.eye} eye" if case.eye else "", case.visit]
        title = ", ".join(filter(None, parts))
    deciding = case.deciding_photograph
    cause = ""
    if by and deciding and case.refer is not None:
        eye = f"the {deciding.eye} eye, " if deciding.eye else ""
        cause = f"{'Because of' if case.refer else 'Highest score:'} {eye}{deciding.path}"
    return _Card(
        title=title,
        case=case,
        cause=cause,
        comparison="" if case.needs_retake else _compare_with_threshold(case),
        notes=[_describe_problem(problem, case) for problem in case.problems],
        photographs=sorted(case.photographs, key=lambda grade: grade is not deciding),
    )


def _compare_with_threshold(case: Case) -> str:
    if case.score is None or case.margin is None:
        return ""
    threshold = case.score - case.margin
    # Show more digits where two would make different numbers look equal.
    digits = 2 if abs(case.margin) >= 0.01 else 4
    relation = "reaches" if case.margin >= 0 else "is below"
    subject = "Score"
    if case.averaged_count > 1:
        subject = f"The mean score of this eye's {case.averaged_count} photographs,"
    score = f"{case.score:.{digits}f}" + ("," if case.averaged_count > 1 else "")
    return f"{subject} {score} {relation} the threshold of {threshold:.{digits}f}."


def _describe_problem(problem: Status, case: Case) -> str:
    if case.refer and problem.kind is StatusKind.UNGRADABLE:
        return f"Poor quality: {problem.reason}. Refer without waiting for a retake."
    text = str(problem)
    return f"{text[0].upper()}{text[1:]}."


def _trace_outlines(lesions: Lesions, width: int, height: int) -> dict[str, str]:
    paths = {}
    for kind, contours in lesions.contours.items():
        commands = []
        for contour in contours:
            points = np.rint(contour * (width, height)).astype(np.int32)
            corners = cv2.approxPolyDP(points, epsilon=0.7, closed=True)
            commands.append("M" + " ".join(map(str, corners.ravel())) + "Z")
        if commands:
            paths[kind] = "".join(commands)
    return paths


def _encode_heat_map(grade: Grade) -> bytes:
    if grade.heat_map is None:
        return b""
    bgra = np.empty((_HEAT_MAP_SIDE, _HEAT_MAP_SIDE, 4), np.uint8)
    bgra[..., :3] = HEAT_COLOUR[::-1]
    bgra[..., 3] = 255 * compute_heat_opacity(grade.heat_map, grade, _HEAT_MAP_SIDE, _HEAT_MAP_SIDE)
    return cv2.imencode(".png", bgra)[1].tobytes()
