import re

from fundusflow.report.index_page import write_index
from run_files import make_cohort, make_predictions, write_run


def write_study(results_directory, name, manifest_sha256):
    cohort = make_cohort(6)
    directory = results_directory / "studies" / name
    provenance = write_run(directory, cohort, make_predictions(cohort, {"shortcut": 0, "svm": 1}))
    files = provenance.files | {"datasets/d/manifest.csv": manifest_sha256}
    provenance.model_copy(update={"files": files}).write(directory / "provenance.json")
    return directory


def render_index(results_directory, current_studies):
    directories = sorted((results_directory / "studies").iterdir())
    write_index(
        leaderboards=[directory / "leaderboard.csv" for directory in directories],
        provenances=[directory / "provenance.json" for directory in directories],
        current_reports=[
            results_directory / "studies" / name / "report.html" for name in current_studies
        ],
        page=results_directory / "index.html",
    )
    main = (results_directory / "index.html").read_text().partition("<main>")[2]
    return " ".join(re.sub("<[^>]*>", " ", main).split())


def test_removed_study_and_other_data_version_are_labelled(tmp_path):
    write_study(tmp_path, "kept", "aaaaaa00")
    write_study(tmp_path, "dropped", "bbbbbb00")
    current, _, earlier = render_index(tmp_path, ["kept"]).partition("Not in this config")
    assert "kept d (version aaaaaa) referable DR svm 0.800" in current
    assert "dropped" not in current
    assert "dropped d (version bbbbbb) referable DR svm" in earlier


def test_damaged_and_partly_rerun_studies_show_no_figures(tmp_path):
    (write_study(tmp_path, "damaged", "a") / "provenance.json").write_text("{")
    (write_study(tmp_path, "rerun", "a") / "leaderboard.csv").write_text("model,auc\nknn,0.9\n")
    text = render_index(tmp_path, [])
    assert "damaged Unfinished or damaged: run it again rerun Unfinished or damaged" in text
