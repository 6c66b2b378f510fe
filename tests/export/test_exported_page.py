from fundusflow.export.page import export_report
from fundusflow.export.redaction import Redactor
from fundusflow.report.page import Figure, Gallery, Link, Panel, Section, Table, Text, write_page


def make_figure(name, svg):
    return Figure(f"Caption of {name}", [Panel(name, svg.encode(), lambda path: None)])


def test_only_listed_aggregate_content_is_kept(tmp_path):
    leaderboard_blocks = [
        Table("leaderboard", "Ranks", [{"Model": "<b>svm</b>", "AUC": 0.5}]),
        Text("Worst for MRN0042, see", link=Link("the audit", "../../datasets/d/audit.html")),
        Text("Listed in", link=Link("left out", "left_out.csv")),
        Gallery("Caption of gallery", [(b"\xff\xd8\xff", "image 17")]),
        make_figure("roc", "<svg></svg>"),
        make_figure("raster", '<svg><image href="data:image/png;base64,AAAA"/></svg>'),
        make_figure("labelled", "<svg><!-- MRN0042 --></svg>"),
    ]
    data_blocks = [
        Table("d-sizes", "Sizes", [{"Images": 3}]),
        Table("d-new-list", "Excluded", [{"Image": "image 17"}]),
        Text("For example, image 17"),
    ]
    sections = [
        Section("Leaderboard", leaderboard_blocks),
        Section("Data: d", data_blocks),
        Section("New section", [Text("image 17")]),
    ]
    write_page(tmp_path / "report.html", "Title", "", sections)
    html = (tmp_path / "report.html").read_text()

    page = export_report(html, Redactor(["MRN0042"]), member_names={"left_out.csv"})

    assert page.block_names == {"leaderboard", "roc", "d-sizes"}
    assert page.omitted_sections == ["New section"]
    for absent in ("image 17", "MRN0042", "image/jpeg", "audit.html", "#new-section", "<b>"):
        assert absent not in page.html
    for present in ('href="left_out.csv"', "the audit", "&lt;b&gt;svm", "=> {"):
        assert present in page.html
