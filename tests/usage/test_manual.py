"""Every example and every page's code runs as a script, and warns of nothing."""

import re
from pathlib import Path

import pytest

from tests.usage.running import ROOT, run_script

pytestmark = pytest.mark.usage
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def words(text):
    return [float(x) if re.fullmatch(r"\d+\.\d", x) else x for x in text.split()]


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda x: x.stem)
def test_examples(tmp_path, path):
    assert run_script(path.read_text("utf-8"), tmp_path).strip()


@pytest.mark.parametrize("page", [x for x in PAGES if blocks(x, "python")], ids=lambda x: x.stem)
def test_code_blocks(tmp_path, page):
    printed = run_script("\n".join(blocks(page, "python")), tmp_path)
    if shown := "".join(blocks(page, "text")):
        # Other processors give other draws, which can turn the last digit.
        assert words(printed) == pytest.approx(words(shown), abs=0.101)


@pytest.mark.parametrize("page", PAGES, ids=lambda x: x.stem)
def test_links(page):
    for target in re.findall(r"\]\(([^)]+)\)", page.read_text("utf-8")):
        name, _, anchor = target.partition("#")
        path = Path(page.parent, name or page)
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings]
