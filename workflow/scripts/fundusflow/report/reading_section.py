"""The audit page's first section: how a dataset's labels were read."""

from fundusflow.datasets.reading import Reading
from fundusflow.report.page import Block, Section, Table, Text, build_section


def build_reading_section(dataset_name: str, reading: Reading) -> Section:
    """Show each field's origin, each distinct value with its meaning, and three example rows."""
    blocks: list[Block] = [
        Text(
            "Check this section first, because every result depends on it. To change anything"
            " here, set the dataset's columns, name_pattern or value_map in the config."
        )
    ]
    if "inferred" in reading.origins["patient"]:
        blocks.append(
            Text(
                f"Check the patients. Their source is: {reading.origins['patient']}. If that is"
                " wrong, one person may be in both training and test data.",
                "notice",
            )
        )
    origins = [
        {"Field": role.capitalize(), "Read from": origin}
        for role, origin in reading.origins.items()
    ]
    values = [
        {
            "Field": row.field.capitalize() if row.field in reading.origins else row.field,
            "Value as written": row.value or "(empty)",
            "Read as": row.meaning,
            "Labels": row.count,
        }
        for row in reading.values
    ]
    origins_caption = (
        "The source of each field. Where the labels give no patient or eye, DICOM files may give"
        " them."
    )
    examples_caption = "The first, the middle and the last label."
    if any("(hidden)" in example.values() for example in reading.examples):
        examples_caption += " To see names and ids here, set show_images: true."
    blocks += [
        Table(f"{dataset_name}-origins", origins_caption, origins, is_sortable=False),
        Table(f"{dataset_name}-values", "Each distinct value, and what it became.", values),
        Table(f"{dataset_name}-examples", examples_caption, reading.examples, is_sortable=False),
    ]
    return build_section("How your data was read", blocks)
