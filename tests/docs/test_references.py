"""Whatever the manual names exists: pages, headings, commands, flags, scripts and rules."""

import re
import runpy
import shlex
from functools import cache
from itertools import takewhile

import click
import pytest

import unseam
from tests.docs.manual import PAGES, ROOT, WRITTEN
from unseam.cli import benchmark_flags, main
from unseam.targets import all_rules

BY_PATH = {page.path: page for page in PAGES}
TOOL_FOLDERS = ("benchmarks", "conformance", "fuzz", "scripts")
FLAG = re.compile(r"(?<![\w-])--[a-z][\w-]*")


def flags_of(command):
    options = command.get_params(click.Context(command, help_option_names=["-h", "--help"]))
    return {flag for option in options for flag in [*option.opts, *option.secondary_opts]}


def flags_in(paths):
    return {flag for path in paths for flag in FLAG.findall(path.read_text(encoding="utf-8"))}


@cache
def all_flags():
    """Of the commands, of the repository's tools, and of benchmark_model."""
    tools = [path for folder in TOOL_FOLDERS for path in (ROOT / folder).rglob("*.py")]
    tables = [benchmark_flags._NOT_HERE, benchmark_flags._VALUES_NOT_HERE]
    tables += [benchmark_flags._NEEDLESS, benchmark_flags._NEEDLESS_VALUES]
    borrowed = {f"--{name}" for table in tables for name in table}
    return flags_in(tools).union(borrowed, *map(flags_of, [main, *main.commands.values()]))


def simple_commands(line):
    """The words of each command in a line of shell, up to a redirection."""
    for part in re.split(r"&&|\|", line):
        yield list(takewhile(lambda word: word[0] not in "<>", shlex.split(part, comments=True)))


def check_tool(words, where):
    """A script or module of this repository is there, and knows the flags."""
    if words[:2] == ["python", "-m"] and words[2].partition(".")[0] in TOOL_FOLDERS:
        path = ROOT / words[2].replace(".", "/")
        sources = list(path.glob("*.py")) if path.is_dir() else [path.with_suffix(".py")]
    elif words[0] == "python" and words[1:] and words[1].endswith(".py"):
        sources = [ROOT / words[1]]
    else:
        return
    assert all(source.is_file() for source in sources), where
    assert set(FLAG.findall(" ".join(words))) <= flags_in(sources), where


@pytest.mark.parametrize("page", WRITTEN, ids=str)
def test_every_command_in_a_block_parses(page):
    for block in page.blocks:
        for words in (w for command in block.commands for w in simple_commands(command.line)):
            check_tool(words, block.where)
            if words[0].rpartition("/")[2] == "unseam":
                main.commands[words[1]].make_context(words[1], words[2:]).close()


@pytest.mark.parametrize("page", WRITTEN, ids=str)
def test_every_command_and_flag_in_the_text_exists(page):
    for span in page.code_spans:
        words = span.split()
        name, *rest = words[1:] if words[0] == "unseam" and words[1:] else words
        if name in main.commands:
            assert set(FLAG.findall(" ".join(rest))) <= flags_of(main.commands[name]), span
        elif words[0] == "unseam":
            assert name in ("unseam", "COMMAND", *flags_of(main)), span
        elif name.startswith("--"):
            assert set(FLAG.findall(span)) <= all_flags(), span
        else:
            check_tool(words, span)


@pytest.mark.parametrize("page", WRITTEN, ids=str)
def test_every_file_and_rule_in_the_text_exists(page):
    folders = "|".join([*TOOL_FOLDERS, "docs", "src", "tests"])
    for path in re.findall(rf"(?<![\w/.-])(?:{folders})/[\w/.-]*\w", page.text):
        assert (ROOT / path).exists(), path
    causes = "|".join({code.rstrip("0123456789") for code in all_rules()})
    declared = re.findall(r'@rule\(\s*"(\w+)"', page.text)
    assert set(re.findall(rf"\b(?:{causes})\d{{3}}\b", page.text)) <= {*all_rules(), *declared}


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_every_link_resolves(page):
    for link in {link for link in page.links if "://" not in link}:
        name, _, anchor = link.partition("#")
        path = (page.path.parent / name).resolve() if name else page.path
        assert path.exists(), link
        assert not anchor or anchor in BY_PATH[path].anchors, link


def test_the_readme_lists_every_page():
    listed = {ROOT / link for link in BY_PATH[ROOT / "README.md"].links}
    assert set((ROOT / "docs").glob("*.md")) <= listed


def test_the_api_page_has_every_public_name():
    text = BY_PATH[ROOT / "docs/python.md"].text
    assert [name for name in unseam.__all__ if not re.search(rf"[`.]{name}\b", text)] == []


def test_the_architecture_page_has_the_layers_that_are_enforced():
    settings = (ROOT / "pyproject.toml").read_text(encoding="utf-8")
    enforced = re.findall(r'"(.*)"', re.search(r"^layers = \[(.*?)\]", settings, re.M | re.S)[1])
    section = BY_PATH[ROOT / "docs/architecture.md"].text.split("\n## ")[1]
    rows = re.findall(r"^\| (`.*?) \|", section, re.M)
    public = [[n for n in row.split(" | ") if not n.startswith("_")] for row in enforced]
    assert [re.findall(r"\w+", row) for row in rows] == list(filter(None, public))


def test_the_generated_pages_are_current():
    generated = runpy.run_path(str(ROOT / "scripts/generate_docs.py"))["pages"]()
    committed = {page.path: page.text for page in PAGES if page.is_generated}
    stale = [
        path.name for path in generated | committed if generated.get(path) != committed.get(path)
    ]
    assert not stale, "run python scripts/generate_docs.py"
