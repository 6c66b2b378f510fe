import re

from fundusflow.config.reference import format_reference
from fundusflow.config.schema import Config


def list_table_rows():
    """Split each row at its unescaped vertical bars, as Markdown does."""
    lines = [line for line in format_reference().splitlines() if line.startswith("| `")]
    return [re.split(r"(?<!\\)\|", line)[1:-1] for line in lines]


def test_every_row_has_three_cells():
    assert {len(row) for row in list_table_rows()} == {3}


def test_vertical_bar_in_description_stays_in_its_cell(monkeypatch):
    monkeypatch.setattr(Config.model_fields["device"], "description", "Either `cpu|cuda`.")
    assert [" `device` ", " `auto` ", r" Either `cpu\|cuda`. "] in list_table_rows()
