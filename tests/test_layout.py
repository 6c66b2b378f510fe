import re

from fundusflow.common.layout import PACKAGE
from helpers import ROOT


def test_package_imports_follow_the_documented_layer_order():
    page = (ROOT / "docs" / "architecture.md").read_text()
    order = re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE)
    assert set(order) == {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    for index, package in enumerate(order):
        for path in (PACKAGE / package).rglob("*.py"):
            imported = set(re.findall(r"from fundusflow\.(\w+)", path.read_text()))
            assert not imported & set(order[index + 1 :]), path
