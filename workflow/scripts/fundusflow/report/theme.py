"""One look for every figure, in colours that the colour-blind can tell apart.

Each panel is as wide as a journal's column, which is about a phone's screen too.
"""

import io
import textwrap
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import matplotlib.figure
import matplotlib.style
import pandas as pd
from matplotlib.layout_engine import TightLayoutEngine
from matplotlib.rcsetup import cycler

from fundusflow.report.page import Figure, Panel

BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PALETTE = (BLUE, ORANGE, GREEN, RED, "#CC79A7", "#56B4E9")
GREY = "#6b7280"
WIDTH = 3.5
"""In inches: 89 mm."""
_FONT_SIZE = 8
_FONT_SIZE_KEYS = (
    *("font.size", "axes.labelsize", "axes.titlesize", "xtick.labelsize", "ytick.labelsize"),
    *("legend.fontsize", "figure.labelsize"),
)
_LABEL_WIDTH = 22
_LONG_LABEL_WIDTH = 34
"""The most characters in a line of a label: usually, and where lines are scarce."""
_STYLE: dict[str, Any] = {
    **dict.fromkeys(_FONT_SIZE_KEYS, _FONT_SIZE),
    "pdf.fonttype": 42,  # TrueType. Publishers refuse the default, Type 3.
    "svg.fonttype": "none",
    "svg.hashsalt": "fundusflow",
    "text.parse_math": False,  # A dollar sign in a user's label is a dollar sign.
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.titley": 1.0,  # Otherwise each drawing searches for the title's position.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.major.pad": 4,
    "ytick.major.pad": 4,
    "lines.linewidth": 1.2,
    "lines.markersize": 4.8,
    "grid.color": "#e8eaed",
    "legend.frameon": False,
}
matplotlib.style.use(["seaborn-v0_8-whitegrid", "seaborn-v0_8-paper", _STYLE])


def create_grid(height: float, row_count: int, column_count: int, **options: Any) -> Any:
    """Return the axes of a new panel that is `height` inches high, as a flat array."""
    figure = matplotlib.figure.Figure((WIDTH, height))
    return figure.subplots(row_count, column_count, squeeze=False, **options).ravel()


def create_axis(height: float) -> Any:
    """Return the only axis of a new panel that is `height` inches high."""
    return create_grid(height, 1, 1)[0]


def create_list_axis(labels: Sequence[str]) -> Any:
    """Return the axis of a new panel with a row for each label, from the top down."""
    width = _LABEL_WIDTH if len(labels) < 16 else _LONG_LABEL_WIDTH
    wrapped_labels = [wrap_label(label, width) for label in labels]
    line_count = max(label.count("\n") + 1 for label in wrapped_labels)
    axis = create_axis(0.9 + (0.05 + 0.13 * line_count) * len(labels))
    axis.set_yticks(range(len(labels)), wrapped_labels)
    axis.set_ylim(len(labels) - 0.4, -0.6)
    axis.locator_params(axis="x", nbins=3)
    return axis


def wrap_label(label: str, width: int = _LABEL_WIDTH) -> str:
    """Wrap `label` at `width` characters. A model's name breaks first before its classifier."""
    parts = label.replace("+", "\n+", 1).split("\n") if len(label) > width else [label]
    return "\n".join(textwrap.fill(part, width) for part in parts)


def add_legend(axis: Any, column_count: int = 1) -> None:
    """Put the legend of `axis` under its panel."""
    handles, labels = axis.get_legend_handles_labels()
    labels = [wrap_label(label, 48 // column_count) for label in labels]
    axis.figure.legend(handles, labels, loc="lower center", ncols=column_count, borderaxespad=0)


def draw_heat_map(axis: Any, shades: pd.DataFrame, numbers: Any, **options: Any) -> None:
    """Draw `shades` with `numbers` in the cells. `options` go to `seaborn.heatmap`."""
    import seaborn  # Its import takes over a second, which pages with no heat map are spared.

    longest_name = max(len(str(name)) for name in shades.columns)
    is_crowded = shades.shape[1] * min(longest_name, 14) > 30
    column_width = _LONG_LABEL_WIDTH if is_crowded else 14
    labels = {
        "xticklabels": [wrap_label(str(name), column_width) for name in shades.columns],
        "yticklabels": [wrap_label(str(name), 20) for name in shades.index],
    }
    seaborn.heatmap(shades, annot=numbers, cmap="Blues", cbar=False, ax=axis, **labels, **options)
    axis.tick_params(rotation=0)
    if is_crowded:
        for label in axis.get_xticklabels():
            label.set(rotation=45, ha="right", rotation_mode="anchor")
    axis.set(xlabel="", ylabel="")


def finish_figure(axes: Mapping[str, Any], caption: str) -> Figure:
    """Render a figure. `axes` has an axis of each panel, by the name of the panel's files."""
    return Figure(caption, [_render_panel(name, axis.figure) for name, axis in axes.items()])


def _render_panel(name: str, figure: Any) -> Panel:
    # Laid out once here, because a figure that owns its engine is drawn twice for every format.
    legend_height = sum(entry.get_window_extent().height for entry in figure.legends) / figure.dpi
    figure.set_figheight(figure.get_figheight() + legend_height)
    plot_area = (0, legend_height / figure.get_figheight(), 1, 1)
    TightLayoutEngine(pad=0.4, rect=plot_area).execute(figure)
    svg, no_metadata = io.BytesIO(), dict.fromkeys(("Date", "Creator", "Format", "Type"))
    figure.savefig(svg, format="svg", metadata=no_metadata)
    save_pdf = partial(figure.savefig, format="pdf", metadata={"CreationDate": None})
    return Panel(name, svg.getvalue(), save_pdf)
