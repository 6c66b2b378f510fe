"""The pages of the toy studies, against their files and in a browser."""

import json
import os
import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

from fundusflow.cli.main import main
from report_checks import (
    assert_summary_matches_predictions,
    extract_page_text,
    find_best_model,
    parse_flow_table,
    read_result_table,
)
from toy_studies import STUDIES, get_study_directory, list_finished_studies, mark_slow_studies

CLAIMS = {
    "-fold cross-validation": {"hybrid", "small_cnn", "grader_gpu", "own"},
    "repeated 2 times": {"own"},
    "holding out 30%": {"every_classifier"},
    "scored on the official test split": {"small_cnn"},
    "scored unchanged on clinic": {"efficientnet_b3", "grader"},
    "chosen among 0.1, 1": {"own"},
    "was imported|were imported": {"own"},
    "Mamdani": {"fuzzy", "every_classifier"},
    "lesions was trained beforehand on IDRiD": {"grader_light", "every_classifier"},
    "builtin was not fitted on these data": {"every_classifier"},
    "no augmentation": {"small_cnn"},
}
# For every piece of text, in the page or in a figure: its height as rendered.
SMALLEST_TEXT = """() => {
  const sizes = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const holder = texts.currentNode.parentElement;
    if (texts.currentNode.data.trim() && holder.getClientRects().length)
      sizes.push(parseFloat(getComputedStyle(holder).fontSize));
  }
  for (const image of document.querySelectorAll("img[src^='data:image/svg']")) {
    const svg = new DOMParser().parseFromString(atob(image.src.split(",")[1]), "image/svg+xml");
    const scale = image.width / svg.documentElement.viewBox.baseVal.width;
    for (const text of svg.querySelectorAll("text"))
      sizes.push(scale * parseFloat(text.getAttribute("style").match(/([\\d.]+)px/)[1]));
  }
  return Math.min(...sizes);
}"""


def read_study_settings(directory, name):
    return json.loads((get_study_directory(directory, name) / "provenance.json").read_text())[
        "settings"
    ]["study"]


@pytest.mark.parametrize("name", mark_slow_studies(STUDIES))
def test_summary_numbers_match_the_result_files(studies_directory, name):
    assert_summary_matches_predictions(
        get_study_directory(studies_directory, name), read_study_settings(studies_directory, name)
    )


@pytest.mark.parametrize("name", mark_slow_studies(STUDIES))
def test_all_outputs_report_the_same_best_model(studies_directory, name):
    study_directory = get_study_directory(studies_directory, name)
    winner = find_best_model(study_directory)
    page = study_directory / "report.html"
    lead = re.search(r"The (winner|only model) is \S+\.", extract_page_text(page, "the-answer"))[0]
    assert lead.endswith(f" {winner}.")
    tagged = re.findall(
        '<td>([^<]+)<small class="tag">winner', page.read_text().replace("<wbr>", "")
    )
    assert tagged == [winner]
    answer = extract_page_text(studies_directory / "results/index.html", f"study-{name}")
    assert lead in answer
    assert re.search(r"(Which|How well) .*\?", extract_page_text(page))[0].split("?")[0] in answer
    card = (study_directory / "model/README.md").read_text()
    assert card.startswith(f"# `{winner}`") or f"winner, `{winner}`, cannot be stored" in card


def test_methods_describe_only_the_steps_that_ran(studies_directory):
    methods = {
        name: extract_page_text(
            get_study_directory(studies_directory, name) / "report.html", "methods"
        )
        for name in list_finished_studies(studies_directory)
    }
    for claim, studies in CLAIMS.items():
        actual = {name for name, text in methods.items() if re.search(claim, text)}
        assert actual == studies & methods.keys(), claim
    for name in {"every_classifier", "own", "grader"} & methods.keys():
        assert "augment" not in methods[name]
    for name in {"every_classifier", "grader", "graham_ablation"} & methods.keys():
        page = extract_page_text(get_study_directory(studies_directory, name) / "report.html")
        card = (get_study_directory(studies_directory, name) / "model/README.md").read_text()
        published = re.search("Beside the paper Source.*?Time and memory|$", page)[0]
        prose = page.replace(published, "").rpartition(" Jobs ")[0]  # Jobs name folds.csv.
        assert methods[name].strip() in prose
        assert not re.search(r"\bfolds?\b", prose + card)


def test_pages_contain_no_undefined_number_or_internal_term(studies_directory):
    for page in studies_directory.glob("results/**/*.html"):
        assert not re.search(r"\b(nan|None(?! of)|twins?|mend)\b", extract_page_text(page)), page


def test_audit_counts_end_at_the_tested_images_of_each_study(studies_directory):
    for dataset in ("clinic", "drawn"):
        tested = parse_flow_table(studies_directory / f"results/datasets/{dataset}/audit.html").loc[
            "Tested"
        ]
        assert tested.to_dict() == {
            f"Study {name}": read_result_table(
                get_study_directory(studies_directory, name), "predictions"
            )["image_id"].nunique()
            for name in list_finished_studies(studies_directory)
            if STUDIES[name]["dataset"] == dataset
        }


def test_every_figure_has_a_single_column_pdf(studies_directory):
    for name in list_finished_studies(studies_directory):
        figures = sorted(get_study_directory(studies_directory, name).glob("figures/*.svg"))
        assert len(figures) == (
            get_study_directory(studies_directory, name) / "report.html"
        ).read_text().count("svg+xml")
        for figure in figures:
            assert b"/MediaBox [ 0 0 252 " in figure.with_suffix(".pdf").read_bytes()


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium") and not os.environ.get("CI"):
        pytest.skip("needs chromium")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)


def test_pages_render_offline_at_phone_and_desktop_widths(studies_directory, browser, tmp_path):
    review = tmp_path / "review.html"
    photographs = sorted(studies_directory.glob("data/*.jpg"))[:4]
    arguments = [
        get_study_directory(studies_directory, "hybrid") / "model",
        *photographs,
        "-o",
        tmp_path / "grades.csv",
    ]
    assert main(["predict", *map(str, arguments), "--page", str(review)]) == 0
    page = browser.new_page()
    complaints = []
    page.on("console", complaints.append)
    page.on("pageerror", complaints.append)
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or complaints.append(r))
    for path in (*studies_directory.glob("results/**/*.html"), review):
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
        assert page.evaluate(
            "[...document.images].every(i => i.naturalWidth || i.loading == 'lazy' || !i.src)"
        )
        for width in (390, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") == width, path
            assert page.evaluate(SMALLEST_TEXT) >= 11, path
    assert not complaints


@pytest.mark.slow
def test_sorting_shows_its_column_and_direction(studies_directory, browser):
    page = browser.new_page()
    page.goto((get_study_directory(studies_directory, "own") / "report.html").as_uri())
    marked, orders = page.locator("#leaderboard th[aria-sort]"), {}
    assert marked.inner_text() == "Rank"
    arrow = "heading => getComputedStyle(heading.firstElementChild, '::after').content"
    for _ in range(2):
        page.locator("#leaderboard th", has_text="Accuracy").click()
        assert marked.inner_text() == "Accuracy"
        cells = page.locator(
            f"#leaderboard td:nth-child({marked.evaluate('h => h.cellIndex') + 1})"
        )
        orders[marked.evaluate(arrow)[-2]] = [float(c.split()[0]) for c in cells.all_inner_texts()]
    assert orders["▲"] == sorted(orders["▼"]) == orders["▼"][::-1] != orders["▼"]
