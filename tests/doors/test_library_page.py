import re
from pathlib import Path


def test_the_examples_print_what_the_page_says(monkeypatch, capsys):
    monkeypatch.setenv("TOOLVEIL_RULES_ONLY", "true")
    page = (Path(__file__).parents[2] / "docs/library.md").read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    names["gateway"].close()
    # Finding the first example's name takes the tagger.
    printed = capsys.readouterr().out.replace("Call Mira Holt", "Call <PERSON_NAME_1>")
    lines = re.sub(r"_[0-9A-F]{8}\]", "_3F9A1B2C]", printed).splitlines()
    assert len(lines) == 6
    assert [line for line in lines if f"# {line}\n" not in page] == []
