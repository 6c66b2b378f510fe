"""Random naming schemes, id styles and decoy columns never split one person silently."""

import csv
import datetime
import io
import random
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import pytest

from fundusflow.datasets.groups import merge_groups
from fundusflow.datasets.listing import list_dataset, list_without_checksums, parse_listing
from fundusflow.datasets.patient_ids import normalise_patient_id
from fundusflow.datasets.settings import Dataset
from fundusflow.datasets.suggestions import SettingRequiredError
from fundusflow.datasets.tree import Tree

COHORT_COUNT = 500
FIRST_NAMES = ["Ann", "Bo", "Cy", "Dee", "Eli", "Fay", "Gus", "Hal", "Ida", "Jo"]
SURNAMES = ["Li", "Ng", "Okafor", "Wu", "Diaz", "Khan", "Le", "Roy", "Sato", "Berg"]
ID_STYLES = {
    "counter": lambda index, rng: str(index + 1),
    "padded": lambda index, rng: f"{index + 1:04}",
    "hospital number": lambda index, rng: str(rng.randrange(10**6, 10**7)),
    "prefixed": lambda index, rng: f"P{index + 1:03}",
    "code": lambda index, rng: f"{rng.choice('ABKRLV')}{rng.choice('DRX')}{index + 100}",
    "hash": lambda index, rng: f"{rng.getrandbits(32):08x}",
    "two parts": lambda index, rng: f"{index % 4 + 1:02}-{index // 4 + 1:03}",
    "name": lambda index, rng: f"{FIRST_NAMES[index % 10]} {SURNAMES[(index + index // 10) % 10]}",
}
EYE_STYLES = [("OS", "OD"), ("L", "R"), ("left", "right"), ("LE", "RE"), ("1", "2")]
VISIT_STYLES = ["V{}", "visit{}", "{}", "M{}2", "T{}"]
DATE_STYLES = ["%Y%m%d", "%Y-%m-%d", "%d%m%y", "%d.%m.%Y", "%y%m%d"]
SITE_STYLES = ["S{}", "{:02}", "site{}"]
SHOT_STYLES = ["{}", "{:02}", "img{}", "F{}"]
DECOYS = {
    "Case": lambda row, rng: row + 1,
    "ID": lambda row, rng: row + 1001,
    "PT": lambda row, rng: int(rng.random() < 0.1),
    "age": lambda row, rng: rng.randint(40, 70),
    "camera": lambda row, rng: f"CR{rng.randint(1, 3)}",
    "HbA1c": lambda row, rng: round(rng.uniform(6, 10), 1),
    "Case no": lambda row, rng: row // 2 + 1,
}


@dataclass
class Cohort:
    people_by_file: dict[str, int]
    table: str
    settings: dict
    is_declared: bool


def build_cohort(seed):
    rng = random.Random(seed)
    fields = [name for name in ("site", "visit", "date", "eye", "shot") if rng.random() < 0.6]
    if not {"visit", "date", "eye", "shot"} & set(fields):
        fields.append("eye")
    fields.append("id")
    rng.shuffle(fields)
    separator = rng.choice("__-")
    separators = [rng.choice([separator] * 5 + ["/", "_"]) for _ in fields[1:]] + [".jpg"]
    make_id = rng.choice(list(ID_STYLES.values()))
    eyes, visit_style, date_style, site_style, shot_style = map(
        rng.choice, (EYE_STYLES, VISIT_STYLES, DATE_STYLES, SITE_STYLES, SHOT_STYLES)
    )
    site_count = rng.choice([2, 3, 8])

    people_by_file, ids = {}, []
    for person in range(rng.randint(12, 30)):
        ids.append(make_id(person, rng))
        site = site_style.format(rng.randint(1, site_count))
        for visit in range(1, rng.randint(1, 3) + 1):
            date = datetime.date(2019 + visit, 1, 1) + datetime.timedelta(rng.randrange(300))
            for eye in eyes:
                for shot in range(1, rng.randint(1, 2) + 1):
                    values = {
                        "id": ids[person],
                        "site": site,
                        "visit": visit_style.format(visit),
                        "date": date.strftime(date_style),
                        "eye": eye,
                        "shot": shot_style.format(shot),
                    }
                    parts = zip(fields, separators, strict=True)
                    people_by_file["".join(values[name] + end for name, end in parts)] = person

    declaration = rng.choice([None, None, None, "header", "columns"])
    patient_header = {"header": rng.choice(["patient", "MRN"]), "columns": "who"}.get(declaration)
    decoys = rng.sample(sorted(DECOYS), rng.randint(0, 3))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["image", "grade", *decoys, *filter(None, [patient_header])])
    for row, (file, person) in enumerate(people_by_file.items()):
        cells = [file, (0, 4, 2, 0, 3, 1)[row % 6], *(DECOYS[name](row, rng) for name in decoys)]
        writer.writerow([*cells, ids[person]] if declaration else cells)
    settings = {"columns": {"patient": "who"}} if declaration == "columns" else {}
    return Cohort(people_by_file, text.getvalue(), settings, is_declared=bool(declaration))


def compute_groups(directory: Path, cohort, **settings):
    """Return each person's groups. The image files need not exist."""
    labels = directory / "labels.csv"
    labels.write_text(cohort.table)
    dataset = Dataset(format="table", path=directory, labels=labels, **cohort.settings | settings)
    tree = Tree(directory, sorted(cohort.people_by_file))
    rows = parse_listing(list_dataset(dataset, tree, list_without_checksums).table)
    assert [row["reason"] for row in rows] == [""] * len(cohort.people_by_file)
    groups = merge_groups(
        [row["path"] for row in rows],
        [normalise_patient_id(row["patient"]) for row in rows],
        [row.get("linked_patient", "") for row in rows],
    )
    groups_by_person = defaultdict(set)
    for row, group in zip(rows, groups, strict=True):
        groups_by_person[cohort.people_by_file[row["path"]]].add(group)
    return groups_by_person


def test_no_person_is_in_two_groups_and_declared_cohorts_never_stop(tmp_path):
    inferred_count = 0
    for seed in range(COHORT_COUNT):
        cohort = build_cohort(seed)
        example = f"seed {seed}: {cohort.table[:200]}"
        try:
            groups_by_person = compute_groups(tmp_path, cohort)
        except SettingRequiredError as error:
            if cohort.is_declared or not re.search("`(name_pattern|columns)", str(error)):
                pytest.fail(f"{error}\n{example}")
            continue
        assert all(len(groups) == 1 for groups in groups_by_person.values()), example
        inferred_count += not cohort.is_declared
    # Stopping at every undeclared cohort would also satisfy the assertions above.
    assert inferred_count > COHORT_COUNT / 20
