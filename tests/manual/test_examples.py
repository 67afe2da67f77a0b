import logging
import re
from contextlib import nullcontext
from itertools import groupby

import pytest

from tests.manual.given import GIVEN
from tests.manual.reader import TOP, Block, Reader, blocks_of

PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in TOP.glob("docs/*.md"))]
# A page, a pattern that only this block of it holds, and why it is not run here.
NOT_RUN = [
    ("README.md", "python3 -m venv", "installs packages; .ci/run runs it"),
    ("README.md", "api.openai.com", "needs a provider; tests/proxy/ runs it with a scripted one"),
    ("docs/getting-started.md", "pip install", "installs packages; .ci/wheel installs the wheel"),
    ("docs/concepts.md", "sequenceDiagram", "is a diagram"),
    ("docs/llm.md", "ollama serve", "needs Ollama, llama.cpp, vLLM and a model for each"),
    ("docs/proxy.md", "api.openai.com", "needs a provider; tests/proxy/ runs it with a scripted one"),
    ("docs/deployment.md", "docker compose", "needs a Docker engine"),
    ("docs/performance.md", "eval/bench.sh", "installs Presidio, and takes minutes"),
]


def is_run(page, block):
    return not any(page == listed and re.search(pattern, block.text) for listed, pattern, _ in NOT_RUN)


@pytest.fixture
def reader(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.NOTSET, "toolveil")  # puts the level back after an example has set it
    with Reader() as reader:
        yield reader


@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(page)])
def test_the_examples_do_what_the_page_says(page, reader, request):
    for section, blocks in groupby(blocks_of(page), lambda block: block.section):
        with GIVEN.get((page, section), lambda *_: nullcontext())(reader, request.getfixturevalue):
            for block in blocks:
                if is_run(page, block):
                    reader.follow(block)


def test_what_is_listed_or_given_is_on_its_page():
    for page, pattern, _ in NOT_RUN:
        assert sum(bool(re.search(pattern, block.text)) for block in blocks_of(page)) == 1, (page, pattern)
    assert GIVEN.keys() <= {(page, block.section) for page in PAGES for block in blocks_of(page)}


@pytest.mark.parametrize(
    ("language", "text", "output"),
    [
        ("sh", "false\ntrue", None),
        ("sh", "echo 12", "1...3"),
        ("sh", "echo https://crm.example.com", None),
        ("python", "print(1)  # 2", None),
        ("json", "{", None),
        ("toml", "stile = 1", None),
        ("", "echo", None),
    ],
)
def test_a_wrong_example_fails(reader, language, text, output):
    with pytest.raises(Exception, match=r"page:1|Expecting|unknown setting"):
        reader.follow(Block("page:1", "", language, text, None, output))
