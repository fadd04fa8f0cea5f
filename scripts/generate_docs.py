"""Write the manual's reference pages, from the sources of `--help` and `unseam explain`."""

import inspect
import re
import textwrap
from collections.abc import Iterable, Iterator
from importlib import import_module
from itertools import groupby
from pathlib import Path

import click

from unseam.api.explain import Page, explain
from unseam.api.list_targets import list_targets
from unseam.cli import main as cli
from unseam.profiles import DEVICES, get_profile
from unseam.rewrites import all_rewrites
from unseam.rewrites.impossible import WHY_NO_REWRITE
from unseam.rewrites.rewrite import Rewrite
from unseam.targets import TARGETS, all_rules

DOCS = Path(__file__).parents[1] / "docs"
NOTICE = "<!-- Written by scripts/generate_docs.py. Change the source, and run it again. -->"

GUIDES = {
    "check": "checking.md",
    "fix": "fixing.md",
    "verify": "verifying.md",
    "bench": "benchmarking.md",
    "compile": "running.md",
    "run": "running.md",
    "arena": "memory.md",
    "targets": "targets.md",
    "profile": "will-it-pay.md",
    "schema": "ci.md",
    "completion": "ci.md",
}

CAUSES = {
    "ATTR": "Options",
    "CONST": "Operands that must be constant",
    "CUSTOM": "Custom ops",
    "FLEX": "Select TF ops",
    "HALF": "Float16",
    "HAZ": "Hazards",
    "LOAD": "Loading",
    "OP": "Missing ops",
    "PART": "Partitions",
    "QUANT": "Quantisation",
    "RANK": "Rank",
    "SHAPE": "Dynamic shapes",
    "SIZE": "Sizes",
    "TYPE": "Element types",
    "VER": "Op versions",
}


def pages() -> dict[Path, str]:
    parts = {
        "commands/README.md": command_index(),
        **{f"commands/{name}.md": command_page(name) for name in cli.commands},
        "reference/rules.md": rules_page(),
        "reference/rewrites.md": rewrites_page(),
        "reference/targets.md": targets_page(),
    }
    return {
        DOCS / name: "\n\n".join(filter(None, [NOTICE, *paragraphs])) + "\n"
        for name, paragraphs in parts.items()
    }


def command_index() -> Iterator[str]:
    yield "# Commands"
    yield prose(inspect.cleandoc(cli.help or ""))
    rows = [
        (f"[`{name}`]({name}.md)", escaped(command.get_short_help_str(100)))
        for name, command in cli.commands.items()
    ]
    yield table(("Command", "Does"), rows)
    yield "`unseam COMMAND --help` prints the same page, and `unseam --version` the version."


def command_page(name: str) -> Iterator[str]:
    command = cli.commands[name]
    context = click.Context(command, info_name=name)
    yield f"# unseam {name}"
    yield fenced(" ".join(["unseam", name, *command.collect_usage_pieces(context)]))
    yield prose(inspect.cleandoc(command.help or ""))
    if name in GUIDES:
        title = (DOCS / GUIDES[name]).read_text(encoding="utf-8").partition("\n")[0]
        yield f"The guide is [{title.removeprefix('# ')}](../{GUIDES[name]})."
    options = [each for each in command.params if isinstance(each, click.Option)]
    records = filter(None, (option.get_help_record(context) for option in options))
    rows = [(f"`{flags}`", escaped(" ".join(text.split()))) for flags, text in records]
    yield table(("Flag", "Meaning"), rows)


def rules_page() -> Iterator[str]:
    yield "# Rules"
    yield (
        "`unseam explain CODE` prints each of these, with an accepted and a flagged graph.\n"
        "[Checking a model](../checking.md#reading-the-report) says what each effect means."
    )
    families = {key: list(codes) for key, codes in groupby(all_rules(), key=letters)}
    rows = [(key, linked([CAUSES[key]]), str(len(codes))) for key, codes in families.items()]
    yield table(("Code", "Cause", "Rules"), rows)
    for key, codes in families.items():
        yield f"## {CAUSES[key]}"
        for code in codes:
            page = explain(code)
            yield from entry(page, f"**{escaped(page.title[0].upper() + page.title[1:])}.**")


def letters(code: str) -> str:
    return code.rstrip("0123456789")


def rewrites_page() -> Iterator[str]:
    yield "# Rewrites"
    yield (
        "`unseam explain NAME` prints each of these, with a graph that it rewrites.\n"
        "[Fixing a model](../fixing.md) says when one is kept, and how it is verified."
    )
    ordered = sorted(all_rewrites(), key=lambda rewrite: (package(rewrite), rewrite.name))
    families = {name: list(members) for name, members in groupby(ordered, key=package)}
    rows = [
        (linked([name.capitalize()]), package_summary(name), str(len(members)))
        for name, members in families.items()
    ]
    yield table(("Family", "Purpose", "Rewrites"), rows)
    for name, members in families.items():
        yield f"## {name.capitalize()}"
        for rewrite in members:
            page = explain(rewrite.name)
            yield from entry(page, escaped(page.title))
    yield "## Ops with no rewrite"
    by_reason: dict[str, list[str]] = {}
    for op_type, reason in sorted(WHY_NO_REWRITE.items()):
        by_reason.setdefault(" ".join(reason.split()), []).append(op_type)
    yield table(("Ops", "Why"), [(", ".join(ops), escaped(why)) for why, ops in by_reason.items()])


def package(rewrite: Rewrite) -> str:
    return rewrite.function.__module__.split(".")[2]


def package_summary(name: str) -> str:
    return escaped((import_module(f"unseam.rewrites.{name}").__doc__ or "").partition("\n")[0])


def entry(page: Page, lead: str) -> Iterator[str]:
    yield f"### {page.name}"
    yield lead
    yield prose(page.text)
    facts = (f"- {label}: {fact(label, text)}" for label, text in page.facts.items())
    yield "\n".join(facts)


def fact(label: str, text: str) -> str:
    """One of a page's facts, with each name in it as a link."""
    homes = {
        "Targets": "targets.md",
        "Rewrites": "rewrites.md",
        "Clears": "rules.md",
        "Rules": "rules.md",
    }
    if label == "Needs":
        return f"`{text}`"
    if label not in homes or text == "none":
        return text
    return linked(re.sub(r" \(.*?\)", "", text).split(", "), homes[label])


def targets_page() -> Iterator[str]:
    yield "# Built-in targets"
    yield "`unseam explain NAME` prints each. [Targets](../targets.md) has their known limits."
    built_in = [info for info in list_targets(probe=False) if info.name in TARGETS]
    rows = [(linked([t.name]), t.title, t.keeps, t.upstream, t.evidence) for t in built_in]
    yield table(("Target", "Is", "Keeps", "Rules reflect", "How we know"), rows)
    yield "## Device profiles"
    yield "For `check --device`. [Will it pay?](../will-it-pay.md) says how good the estimates are."
    profiles = [
        (f"`{name}`", profile.title, ", ".join(profile.targets), ", ".join(DEVICES[name]))
        for name, profile in zip(DEVICES, map(get_profile, DEVICES), strict=True)
    ]
    yield table(("Profile", "Device", "Targets", "The default for"), profiles)
    yield "## Ops and rules"
    for info in built_in:
        yield from entry(explain(info.name), f"{info.title}.")


def linked(headings: Iterable[str], page: str = "") -> str:
    return ", ".join(f"[{each}]({page}#{each.lower().replace(' ', '-')})" for each in headings)


def table(heads: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [heads, ("---",) * len(heads), *rows]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines
    )


def fenced(text: str) -> str:
    return f"```text\n{text}\n```"


def prose(docstring: str) -> str:
    """A paragraph that is indented, or draws a before and after, keeps its layout."""
    paragraphs = []
    for text in filter(None, docstring.replace("\b\n", "").split("\n\n")):
        is_drawing = text.startswith(" ") or "  ->" in text or "\n  " in text
        paragraphs.append(fenced(textwrap.dedent(text)) if is_drawing else escaped(text))
    return "\n\n".join(paragraphs)


def escaped(text: str) -> str:
    """Code spans stay, flags become code spans, and nothing else is taken for markup."""

    def replacement(match: re.Match[str]) -> str:
        found = match[0]
        return found if found[0] == "`" else f"`{found}`" if found[0] == "-" else f"\\{found}"

    return re.sub(r"`[^`]*`|(?<![\w-])--[a-z][\w-]*|[*<~]|\](?=\()", replacement, text)


def main() -> None:
    for path, text in pages().items():
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode())


if __name__ == "__main__":
    main()
