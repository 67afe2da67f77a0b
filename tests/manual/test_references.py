"""The manual's tables and links, and the package's list of dependencies, against the code."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from typing import get_args

import pytest
from pydantic import BaseModel
from typer.main import get_command

from tests.manual.reader import TOP
from toolveil import Cause, Policy, Style
from toolveil.categories import BUILT_IN
from toolveil.cli import app
from toolveil.policy import Allowance, CustomCategory, Exemptions, ToolPolicy, Webhook

PAGES = [TOP / "README.md", *TOP.glob("[!.]*/README.md"), *TOP.glob("docs/*.md"), *TOP.glob("src/**/README.md")]
PROJECT = tomllib.loads((TOP / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def page(name):
    """Without its examples."""
    return re.sub(r"(?s)```.*?```", "", (TOP / "docs" / name).read_text(encoding="utf-8"))


def section(name, heading):
    return re.split(r"(?m)^#+ ", page(name).split(f"# {heading}\n")[1])[0]


def quoted(text):
    return re.findall(r"`([^`]+)`", text)


def rows(text, first_heading):
    """Each name in the first column of the tables that begin with this heading, and its row's other cells."""
    tables = re.findall(rf"(?m)^\| {first_heading} \|.*\n.*\n((?:\|.*\n)+)", text)
    cells = (row.split("|")[1:-1] for table in tables for row in table.splitlines())
    return {name: [cell.strip() for cell in rest] for first, *rest in cells for name in quoted(first)}


def test_the_policy_reference_has_every_setting_and_its_default():
    fields = {name: field for name, field in Policy.model_fields.items() if name not in ("custom", "exempt", "tools")}
    for name in ("tagger", "llm", "store", "alerts"):
        kind = fields.pop(name).annotation
        model = kind if isinstance(kind, type) and issubclass(kind, BaseModel) else get_args(kind)[0]
        fields |= {f"{name}.{inner}": field for inner, field in model.model_fields.items()}
    documented = rows(page("policy.md"), r"Setting \| Default")

    assert documented.keys() == fields.keys()
    for name, field in fields.items():
        default = documented[name][0]
        if field.is_required():
            assert default == "required", name
        elif field.default not in (None, ()):
            assert tomllib.loads(f"value = {default.strip('`')}")["value"] == field.default, name


@pytest.mark.parametrize(
    ("name", "heading", "column", "names"),
    [
        ("policy.md", "Tools", "Setting", ToolPolicy.model_fields),
        ("policy.md", "Exemptions", "Setting", Exemptions.model_fields),
        ("policy.md", "Custom categories", "Setting", CustomCategory.model_fields),
        ("policy.md", "Styles", "Style", Style),
        ("library.md", "Redact a call", "`cause`", Cause),
        ("getting-started.md", "Install", "Extra", PROJECT["optional-dependencies"].keys() - {"test", "dev"}),
    ],
)
def test_a_table_lists_them_all(name, heading, column, names):
    assert rows(section(name, heading), column).keys() == set(names)


def test_the_policy_reference_names_the_rest():
    named = {name.split()[0] for name in quoted(page("policy.md"))}
    assert {*BUILT_IN, *Allowance.model_fields, *Webhook.model_fields} <= named


def commands(command, *words):
    if not hasattr(command, "list_commands"):
        options = (option for option in command.params if option.opts[0].startswith("--"))
        yield " ".join(words), {(option.secondary_opts or option.opts)[0] for option in options}
        return
    for name in command.list_commands(None):
        yield from commands(command.get_command(None, name), *words, name)


def test_the_command_reference_has_every_command_and_option():
    text = section("cli.md", "Commands")
    filters = text.split("The filters are")[1]
    documented = {
        re.match(r"[a-z -]+", usage)[0].strip(): {"--policy", *quoted(options.replace("The filters", filters))}
        for usage, (options,) in rows(text, "Command").items()
    }
    assert documented == dict(commands(get_command(app)))


def test_commands_in_prose_and_examples_have_those_options():
    options = dict(commands(get_command(app)))
    usage = re.compile(rf"toolveil ({'|'.join(sorted(options, key=len, reverse=True))})\b((?:[^`|;#\n]|\n +(?=--))*)")
    wrong = [
        f"{source.name}: {command} {option}"
        for source in [*PAGES, TOP / "examples/github-actions.yml"]
        for command, rest in usage.findall(source.read_text(encoding="utf-8"))
        for option in re.findall(r"--[a-z-]+", rest.split(" -- ")[0])
        if option not in {"--help", *options[command]}
    ]
    assert wrong == []


def test_links_lead_somewhere():
    broken = []
    for source in PAGES:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", source.read_text(encoding="utf-8")):
            file = source.parent / target if target else source
            headings = re.findall(r"(?m)^#+ (.*)", file.read_text(encoding="utf-8")) if anchor and file.exists() else []
            anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            if not file.exists() or (anchor and anchor not in anchors):
                broken.append(f"{source.name}: {target}#{anchor}")
    assert broken == []


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [file.name for file in TOP.glob("docs/*.md") if f"(docs/{file.name}" not in readme] == []


def test_the_dependencies_are_what_the_source_imports():
    modules = set()
    for node in (node for file in TOP.glob("src/**/*.py") for node in ast.walk(ast.parse(file.read_bytes()))):
        if isinstance(node, ast.Import):
            modules.update(alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            modules.add(node.module.split(".")[0])
    # pydantic pins its core exactly, so a bound of ours could only get in the way.
    modules -= {*sys.stdlib_module_names, "toolveil", "pydantic_core"}
    installed = packages_distributions()
    providers = [
        {name.lower().replace("_", "-") for name in installed[module]} for module in modules & installed.keys()
    ]

    def names(*lists):
        return {re.match(r"[\w-]+", requirement)[0] for requirements in lists for requirement in requirements}

    extras = [extra for name, extra in PROJECT["optional-dependencies"].items() if name not in ("test", "dev")]
    assert [provider for provider in providers if not provider & names(PROJECT["dependencies"], *extras)] == []
    # jsonschema imports the two validators.
    assert names(PROJECT["dependencies"]).difference(*providers) == {"rfc3339-validator", "rfc3986-validator"}
