import re
from pathlib import Path

import pytest

TOP = Path(__file__).parents[2]
PAGES = [TOP / "README.md", *TOP.glob("*/README.md"), *TOP.glob("docs/*.md"), *TOP.glob("src/**/README.md")]


@pytest.mark.parametrize(("name", "printing"), [("README.md", 2), ("docs/library.md", 6)])
def test_the_examples_print_what_the_page_says(capsys, name, printing):
    page = (TOP / name).read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    names["gateway"].close()
    lines = re.sub(r"_[0-9A-F]{8}\]", "_3F9A1B2C]", capsys.readouterr().out).splitlines()
    assert len(lines) == printing
    assert [line for line in lines if f"# {line}\n" not in page] == []


def test_links_lead_somewhere():
    broken = []
    for page in (page for page in PAGES if not page.parent.name.startswith(".")):
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            file = page.parent / target if target else page
            headings = re.findall(r"(?m)^#+ (.*)", file.read_text(encoding="utf-8")) if anchor and file.exists() else []
            anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            if not file.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.name}: {target}#{anchor}")
    assert broken == []
