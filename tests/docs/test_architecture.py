import re

from tests.docs.pages import PAGES, ROOT

SOURCE = ROOT / "asrcrf"


def test_imports_point_up_the_table_of_packages():
    section = PAGES["architecture.md"].read_text("utf-8").split("## Packages")[1].split("##")[0]
    order = re.findall(r"^\| `(\w+)/`", section, re.MULTILINE)
    assert set(order) == {path.parent.name for path in SOURCE.glob("*/__init__.py")}
    pointing_down = {
        path.relative_to(SOURCE).as_posix()
        for place, package in enumerate(order)
        for path in (SOURCE / package).rglob("*.py")
        for name in re.findall(r"^ *(?:from|import) asrcrf\.(\w+)", path.read_text("utf-8"), re.M)
        if name in order[place + 1 :]
    }
    assert not pointing_down
