"""Where a report covers the topics of reporting guidelines, and which are left to the author."""

from collections.abc import Iterator
from dataclasses import dataclass

from fundusflow.report.page import Block, Link, Section, Table


@dataclass(frozen=True)
class _Topic:
    """A topic of STARD-AI, TRIPOD+AI or CLAIM."""

    name: str
    section_title: str = ""
    """The start of the title of the section that covers it, if any section can."""
    author_task: str = ""
    """What the author must add, even if that section is present."""
    task_if_absent: str = ""
    """What the author can do if the report lacks that section."""


_TOPICS = (
    _Topic("Title and abstract", author_task="Call it a diagnostic accuracy study of an AI test."),
    _Topic(
        "Background and objectives",
        author_task="State the intended use, the clinical role, the users and the hypotheses.",
    ),
    _Topic("Study design", author_task="Say whether it was prospective or retrospective."),
    _Topic("Ethics", author_task="Give the approval and the consent, or their waiver."),
    _Topic(
        "Eligibility and recruitment",
        author_task="Give the criteria, setting and dates, and say whether patients were"
        " consecutive.",
    ),
    _Topic("Data sources", "Data:", "Say why, by whom and under which terms they were collected."),
    _Topic("Cameras and acquisition", author_task="Name the cameras, fields and use of dilation."),
    _Topic(
        "Reference standard",
        author_task="Say who graded, on which scale, how disagreements were resolved, and why.",
    ),
    _Topic(
        "Blinding",
        author_task="Say what the graders knew of the patients and of the model's results.",
    ),
    _Topic(
        "Interval between photograph and reference standard",
        author_task="Give the interval, and any treatment during it.",
    ),
    _Topic("Sample size", author_task="Say how it was determined."),
    _Topic("Preprocessing", "Methods"),
    _Topic("Data partitions and their independence", "Methods"),
    _Topic("Index test: models, training and software", "Methods"),
    _Topic("Threshold and operating point", "Screening", "Say whether it was prespecified."),
    _Topic("Statistical methods", "Methods"),
    _Topic("Ungradable photographs and missing labels", "Data:", "Say why labels are missing."),
    _Topic("Flow of participants, with a diagram", "Flow of", "Add those who were never listed."),
    _Topic("Severity of disease", "Data:", "Give other diagnoses among those without it."),
    _Topic(
        "Demographics and representativeness",
        author_task="Describe the patients of each partition, and compare them with the intended"
        " population.",
    ),
    _Topic("Cross-tabulation with the reference standard", "Screening"),
    _Topic("Accuracy, with confidence intervals", "Leaderboard"),
    _Topic("Model comparison and selection", "Model comparison"),
    _Topic("Discrimination and calibration", "Errors and curves"),
    _Topic("Held-out test", "Held-out", task_if_absent="Set split.test_fraction and test_model."),
    _Topic("External test", "External", task_if_absent="Set external, or state the limitation."),
    _Topic("Comparison with readers", "Readers", task_if_absent="Set readers, if you have any."),
    _Topic(
        "Subgroups and fairness",
        "Subgroups",
        "Say which subgroups were prespecified.",
        "Add columns such as age and sex to the label table.",
    ),
    _Topic("Confounders and bias", "Confounders", "Discuss those that were not recorded."),
    _Topic("Error analysis", "Misclassifications", "Describe the errors clinically."),
    _Topic("Adverse events", author_task="Report any, or say that there were none."),
    _Topic(
        "Limitations and implications",
        author_task="Discuss bias, generalisability, ethics and use in practice.",
    ),
    _Topic(
        "Availability of data, code and model",
        author_task="Say where they are, and whether an auditor can check the outputs.",
    ),
    _Topic(
        "Registration, protocol, funding and interests",
        author_task="Give each, with any commercial interest and any involvement of patients.",
    ),
)


def build_checklist(sections: list[Section]) -> Iterator[Block]:
    """Yield the table of topics, with a link to each of `sections` that covers one."""
    rows = []
    for topic in _TOPICS:
        link = _link_to_section(sections, topic.section_title)
        if link is None:
            status, task = "Author", topic.task_if_absent or topic.author_task
        else:
            status, task = "Partly" if topic.author_task else "Covered", topic.author_task
        rows.append(
            {
                "Topic": topic.name,
                "Status": status,
                "Where": link or "Not in this report.",
                "The author must": task,
            }
        )
    caption = (
        "Topics of STARD-AI, TRIPOD+AI and CLAIM, in our own grouping and words. This table does"
        " not replace the official checklists, which a journal will ask for."
    )
    yield Table("checklist", caption, rows, is_sortable=False)


def _link_to_section(sections: list[Section], title_prefix: str) -> Link | None:
    for section in sections:
        if title_prefix and section.blocks and section.title.startswith(title_prefix):
            return Link(section.title, f"#{section.anchor}")
    return None
