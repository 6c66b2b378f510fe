"""The review page, and the outlines on it."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fundusflow.cli.main import main
from fundusflow.fitting.head import Head
from fundusflow.images.codec import decode_jpeg
from fundusflow.lesions.outlines import find_lesions
from fundusflow.model_directory.metadata import Member, ModelInput, write_metadata
from fundusflow.models import Grade, Model, Status, StatusKind, cases_of, extraction
from fundusflow.networks.pooling import pool_features
from fundusflow.report.review_page import ReviewPage
from helpers import draw_test_eye, write_file


def build_haemorrhage_logits():
    logits = np.full((1, 4, 256, 256), -9, np.float32)
    logits[0, 1, 100:108, 100:108] = 9
    return logits


def test_lesion_model_shows_outlines_and_no_heat_map(site, tmp_path, monkeypatch):
    class FakeDetector:
        precision = "f32"

        def __call__(self, image):
            return [build_haemorrhage_logits()]

    monkeypatch.setattr(extraction, "CpuBackbone", lambda *_: FakeDetector())
    monkeypatch.chdir(tmp_path)
    directory = write_file(tmp_path / "model/trunk.onnx", "").parent
    width = pool_features([build_haemorrhage_logits()], ["lesions"]).shape[1]
    state = dict.fromkeys(("centre", "spread", "weights"), np.ones(width))
    Head("ordinal", state | {"level": 0.0, "cutoffs": [0.0]}).save(directory / "head")
    model_input = ModelInput(
        preprocess="even", size=32, pooling=["lesions"], trunk="trunk.onnx", precision="fp32"
    )
    template = Model(site / "model").description
    write_metadata(
        directory,
        name="m",
        target=template.target,
        cropping=template.cropping,
        members=[Member(name="m", inputs=[model_input], kind="ordinal", head="head")],
        validation=None,
    )
    outputs = ["-o", "out.csv", "--heatmaps", "heat", "--page", "page.html"]
    assert main(["predict", "model", str(site / "next/P21_L_1.jpg"), *outputs]) == 0
    assert list(pd.read_csv("out.csv")["lesions"]) == ["1 haemorrhage."]
    assert "1 haemorrhage." in (tmp_path / "page.html").read_text()
    drawn = decode_jpeg(next((tmp_path / "heat").iterdir()).read_bytes())
    outline_centre = np.argwhere(drawn[..., 2] > 150).mean(axis=0) / len(drawn)
    assert outline_centre == pytest.approx([104 / 256] * 2, abs=0.03)


def test_page_shows_no_shell_command(site, tmp_path):
    arguments = [site / "model", site / "other", "--page", tmp_path / "page.html"]
    assert main(["predict", *map(str, arguments)]) == 0
    page = (tmp_path / "page.html").read_text()
    assert "unlike the model" in page
    assert "fundusflow adapt" not in page


def render_example_page(model):
    def build_grade(patient, side, score, predicted=0):
        return Grade(
            path=f"{patient}_{side}.jpg",
            patient=patient,
            eye=side,
            predicted=predicted,
            label=model.classes[predicted],
            score=score,
            margin=score - 0.3,
            refer=score >= 0.3,
            image=draw_test_eye().pixels,
        )

    too_dark = Status(StatusKind.UNGRADABLE, "too dark")
    grades = [
        build_grade("A", "left", 0.1),
        replace(
            build_grade("A", "right", 0.88), lesions=find_lesions(build_haemorrhage_logits()[0])
        ),
        build_grade("B", "left", 0.7).withhold_clearance(too_dark),
        build_grade("B", "right", 0.1),
        build_grade("<i>", "left", 0.1).withhold_clearance(too_dark),
        build_grade("D", "left", 0.1),
        build_grade("D", "right", 0.2),
    ]
    review_page = ReviewPage(len(grades))
    for grade in grades:
        review_page.add_picture(grade)
    cases = cases_of(grades, model.description.target, "patient")
    return review_page.render(model, cases, ["Advice."], "patient")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_review_page_on_a_phone_and_on_paper(site):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 360, "height": 740})
        page.set_content(render_example_page(Model(site / "model")))
        assert page.locator("h2").all_inner_texts() == ["Refer (2)", "Retake (1)", "Cleared (1)"]
        assert page.locator("article i").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 360

        referred, poor_quality = page.locator("#refer article").all_text_contents()
        assert "Because of the right eye, A_right.jpg" in referred
        assert "Score 0.88 reaches the threshold of 0.30." in referred
        assert "Not referable" not in referred
        assert "Refer without waiting for a retake" in poor_quality

        page.locator("article .picture").first.click()
        assert page.locator("dialog img").bounding_box()["width"] > 340
        assert page.locator("dialog svg").is_visible()
        page.locator("dialog input").uncheck()
        assert not page.locator("dialog svg").is_visible()
        page.get_by_text("Close").click()
        assert not page.locator("dialog").is_visible()

        assert not page.locator("#cleared article").is_visible()
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        assert page.locator("#cleared article").is_visible()
