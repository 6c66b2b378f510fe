"""Label tables over files that are never decoded, and the listings made from them."""

import csv
import io

import openpyxl

from helpers import build_listing, write_file


def build_workbook(*sheets):
    """Return an xlsx file with a sheet of notes, and then one sheet for each list of rows."""
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me first"])
    for number, rows in enumerate(sheets, 1):
        sheet = workbook.create_sheet(f"Grades {number}")
        for row in rows:
            sheet.append([int(cell) if cell in ("0", "1", "2", "4") else cell for cell in row])
    workbook.save(buffer := io.BytesIO())
    return buffer.getvalue()


def list_table(directory, files, content, **settings):
    """Write `files` and a label table with `content`, and return their listing."""
    for name in files:
        write_file(directory / "photos" / name, name)
    labels = write_file(directory / "labels.csv", content)
    return build_listing(directory / "photos", format="table", labels=labels, **settings)


def get_cells(listing, *columns):
    """Return each image's cells in `columns`, joined by commas."""
    rows = csv.DictReader(io.StringIO(listing.table))
    return {row["image_id"]: ",".join(row[column] for column in columns) for row in rows}
