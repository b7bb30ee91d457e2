"""The manual is true: its Python runs, its commands parse and its links lead somewhere."""

import inspect
import re
import shlex
import socket
import subprocess
import sys
from itertools import takewhile
from pathlib import Path
from types import ModuleType
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt
from typer import TyperException
from typer.main import get_command

from sojourn.cli.commands import sojourn

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/**/README.md"))]
SETTINGS = {
    "ANTHROPIC_API_KEY": "not-a-key",
    "AWS_ACCESS_KEY_ID": "not-a-key",
    "AWS_SECRET_ACCESS_KEY": "not-a-key",
    "AWS_REGION": "eu-west-1",
}


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def blocks(page, *languages):
    return [token for token in tokens(page) if token.type == "fence" and token.info in languages]


PAGES_WITH_PYTHON = [page for page in PAGES if blocks(page, "python")]


@pytest.fixture
def offline(monkeypatch, tmp_path):
    """An empty folder, dummy settings, and no way to look up a host."""
    monkeypatch.chdir(tmp_path)
    for name, value in SETTINGS.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *_, **__: pytest.fail(f"An example looked up {host}."))


@pytest.mark.parametrize("page", PAGES_WITH_PYTHON, ids=name_of)
def test_the_python_runs(page, stage, offline, monkeypatch):
    module = ModuleType("example")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    for block in blocks(page, "python"):
        before = set(vars(module))
        in_place = "\n" * (block.map[0] + 1) + block.content  # So that a traceback points into the page.
        exec(compile(in_place, page, "exec"), vars(module))
        for name, test in list(vars(module).items()):
            if name.startswith("test_") and name not in before:
                assert not inspect.iscoroutinefunction(test), "`stage` is for plain functions"
                test(stage)


@pytest.mark.parametrize("page", PAGES_WITH_PYTHON, ids=name_of)
def test_the_python_defines_every_name_that_it_uses(page):
    """Even in a function that nothing calls."""
    source = "\n".join(block.content for block in blocks(page, "python"))
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--select=F821", "-"]
    check = subprocess.run(command, input=source, capture_output=True, text=True)
    assert check.returncode == 0, check.stdout + check.stderr


def commands(page):
    """The arguments of each `sojourn` command. In a block that shows output, a command begins with `$`."""
    for block in blocks(page, "sh", "bash", "shell", "console", ""):
        prompt = r"\$ " if block.info in ("console", "") else r"(?:\$ )?"
        text = block.content.replace("\\\n", " ")
        for line in re.findall(rf"^{prompt}(?:\w+=\S+ )*sojourn (.*)", text, re.MULTILINE):
            yield list(takewhile(lambda word: word not in ("|", ">", "&", "&&"), shlex.split(line, comments=True)))


def disarmed(command):
    command.callback = lambda **_: None
    for subcommand in getattr(command, "commands", {}).values():
        disarmed(subcommand)
    return command


@pytest.fixture(scope="module")
def objection():
    """What the real command line has against some arguments. No command runs."""
    command = disarmed(get_command(sojourn))

    def objection(arguments):
        try:
            command.main(arguments, prog_name="sojourn", standalone_mode=False)
        except TyperException as error:
            return f"sojourn {shlex.join(arguments)}: {error.format_message()}"
        return None

    return objection


@pytest.mark.parametrize("page", [page for page in PAGES if any(commands(page))], ids=name_of)
def test_the_commands_parse(page, objection, offline):
    assert list(filter(None, map(objection, commands(page)))) == []


@pytest.mark.parametrize("line", ["frok a", "fork", "fork a b", "fork a --att 3", "fork a --at three"])
def test_a_wrong_command_would_be_noticed(line, objection):
    assert objection(line.split())


def links(page):
    inline = [child for token in tokens(page) for child in token.children or ()]
    return [target for child in inline if (target := child.attrGet("href") or child.attrGet("src"))]


def anchors(page):
    """As GitHub makes them from the headings."""
    found = tokens(page)
    headings = [found[index + 1].content for index, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_links_resolve(page):
    def resolves(link):
        target = page.parent / unquote(link.path) if link.path else page
        return target.exists() and (not link.fragment or link.fragment in anchors(target))

    relative = [link for link in map(urlsplit, links(page)) if not link.scheme]
    assert [link.geturl() for link in relative if not resolves(link)] == []


def test_the_readme_lists_every_page():
    assert {name_of(page) for page in ROOT.glob("docs/*.md")} - set(links(ROOT / "README.md")) == set()


def test_the_readmes_figures_are_the_published_ones():
    def figures(text):
        return set(re.findall(r"\d+(?:[.,]\d+)*(?: (?:ms|MB|s)\b)?", text))

    headlines = figures((ROOT / "README.md").read_text().partition("## Figures")[2].partition("\n## ")[0])
    published = "".join((ROOT / f"docs/{page}.md").read_text() for page in ("benchmarks", "simulation", "chaos"))
    assert headlines
    assert headlines - figures(published) == set()
