import re
from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.pages import PAGES, ROOT, anchors, code_spans, links


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_and_their_anchors_resolve(page):
    broken, path = [], PAGES[page]
    for link in {urlsplit(unquote(each)) for each in links(path)}:
        target = path.parent / link.path if link.path else path
        if not link.scheme and not (
            target.exists() and (not link.fragment or link.fragment in anchors(target))
        ):
            broken.append(link.geturl())
    assert not broken


@pytest.mark.parametrize("page", PAGES)
def test_the_source_files_that_a_page_names_exist(page):
    tops = "|".join(["asrcrf", *(path.parent.name for path in ROOT.glob("asrcrf/*/__init__.py"))])
    named = [each for each in code_spans(PAGES[page]) if re.fullmatch(rf"({tops})/\S*\.py", each)]
    assert not [
        name for name in named if not (ROOT / "asrcrf" / name.removeprefix("asrcrf/")).exists()
    ]
