"""Write the manual's reference pages, from the sources of `--help` and `unseam explain`."""

import inspect
import re
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import MISSING, fields
from importlib import import_module
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import click

import unseam
from unseam import backend_api
from unseam.api.explain import Page, explain
from unseam.api.list_targets import list_targets
from unseam.cli import main as cli
from unseam.execute.engines.registry import _BUILT_IN, get_backend
from unseam.profiles import DEVICES, get_profile
from unseam.profiles.profile import Accelerator, Processor
from unseam.rewrites import all_rewrites
from unseam.rewrites.impossible import why_no_rewrite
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
    "schema": "reports.md",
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

# What each limit is, the constant that sets it, and its unit.
LIMITS = {
    "Reading a model": [
        ("A model file", "tflite.reader MOST_MODEL_BYTES", "GiB"),
        ("Ops, in all subgraphs", "tflite.decode MOST_TABLES Operator", ""),
        ("Tensors, in all subgraphs", "tflite.decode MOST_TABLES Tensor", ""),
        ("Subgraphs", "tflite.decode MOST_TABLES SubGraph", ""),
        ("Depth of calls between subgraphs; a cycle is refused", "ir.validate MAX_NESTING", ""),
        ("Rank of a tensor", "ir.validate MAX_RANK", ""),
        ("Elements that a tensor declares", "ir.validate MAX_ELEMENTS", ""),
        (
            "Decoded tables, which may share data, over the file's size",
            "tflite.decode _GROWTH_LIMIT",
            "times",
        ),
        ("Depth of a FlexBuffer in an op's options", "ir.custom_options MOST_FLEXBUFFER_DEPTH", ""),
        ("A decoded FlexBuffer, over its size", "ir.custom_options _GROWTH_LIMIT", "times"),
    ],
    "Reading a container": [
        ("Models, at any depth", "tflite.containers.container MOST_MODELS", ""),
        ("Sections or members", "tflite.containers.part MOST_PARTS", ""),
        ("Depth of containers", "tflite.containers.container MOST_DEPTH", ""),
        (
            "Unpacked members over the file's size, if over 64 MiB",
            "tflite.containers.container MOST_UNPACKED",
            "times",
        ),
    ],
    "Running a model": [
        ("Elements of a computed tensor, as declared", "ir.runnable MOST_COMPUTED_ELEMENTS", ""),
        ("Elements of drawn inputs, for one call", "ir.runnable MOST_DRAWN_ELEMENTS", ""),
        (
            "Ops, counting a subgraph once for each op that calls it",
            "ir.runnable MOST_UNFOLDED_OPS",
            "",
        ),
        (
            "Integer weights that the judge widens, as float32",
            "compare.in_float MOST_WIDENED_BYTES",
            "GiB",
        ),
        ("Tokens of a sequence", "execute.litert_lm MOST_TOKENS", ""),
        ("Configurations in one `bench`", "benchmark.configs MOST_CONFIGS", ""),
        ("Busy processes beside it", "benchmark.machine MOST_LOAD", ""),
        ("Runs that it makes", "execute.timer MOST_RUNS", ""),
        ("Buffers that `arena` packs", "memory.arena.demands MOST_BUFFERS", ""),
    ],
    "Rewriting": [
        (
            "Growth by a fold that only saves time",
            "rewrites.cleanup.fold_constants _GROWTH_FOR_SPEED",
            "KiB",
        ),
        (
            "Growth by a fold that clears a finding",
            "rewrites.cleanup.fold_constants _GROWTH_FOR_PLACEMENT",
            "MiB",
        ),
        (
            "Growth by all such folds together",
            "rewrites.cleanup.fold_constants _GROWTH_IN_ALL",
            "MiB",
        ),
        (
            "Growth of sparse or quantised weights that are unpacked, if over 64 MiB",
            "rewrites.cleanup.fold_constants _MOST_UNPACKING",
            "times",
        ),
        ("Trips of a loop that is unrolled", "ir.loops MAX_TRIPS", ""),
        ("Ops of an unrolled loop", "rewrites.control.budget _MAX_OPS", ""),
    ],
    "Other files": [
        ("A bundle", "runtime.bundle MOST_BUNDLE_BYTES", "GiB"),
        ("A bundle's manifest", "runtime.bundle MOST_MANIFEST_BYTES", "MiB"),
        ("A target, device profile or policy", "textfile.toml _MOST_BYTES", "MB"),
        ("Target files that extend one another", "targets.declared.loading _MOST_FILES", ""),
        ("Parts of a dotted TOML key", "textfile.toml MOST_KEY_PARTS", ""),
        ("`pyproject.toml`", "api.settings _MOST_BYTES", "MB"),
        ("A baseline", "gates.baseline_file _MOST_BYTES", "MB"),
        ("A device log", "logs.parser _MOST_BYTES", "MB"),
        ("A table of lifetimes", "memory.arena.table _MOST_BYTES", "MB"),
        ("A file of labels", "compare.labels _MOST_BYTES", "MiB"),
        ("An `.npz` file, unpacked", "compare.samples MOST_UNPACKED_BYTES", "GiB"),
    ],
}
UNITS = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "MB": 10**6, "times": 1, "": 1}


def pages() -> dict[Path, str]:
    parts = {
        "commands/README.md": command_index(),
        **{f"commands/{name}.md": command_page(name) for name in cli.commands},
        "reference/rules.md": rules_page(),
        "reference/rewrites.md": rewrites_page(),
        "reference/targets.md": targets_page(),
        "reference/back-ends.md": back_ends_page(),
        "reference/limits.md": limits_page(),
        "reference/python.md": python_page(),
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
    yield prose((command.epilog or "").strip())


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
    for op_type, reason in sorted(why_no_rewrite().items()):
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
    yield "`unseam explain NAME` prints each. The guide is [Targets](../targets.md)."
    built_in = [info for info in list_targets(probe=False) if info.name in TARGETS]
    rows = [(linked([t.name]), t.title, t.keeps, t.upstream, t.evidence) for t in built_in]
    yield table(("Target", "Is", "Keeps", "Rules reflect", "How we know"), rows)
    yield "## Device profiles"
    yield "For `check --device`. The guide is [Will it pay?](../will-it-pay.md)."
    profiles = [
        (f"`{name}`", profile.title, ", ".join(profile.targets), ", ".join(DEVICES[name]))
        for name, profile in zip(DEVICES, map(get_profile, DEVICES), strict=True)
    ]
    yield table(("Profile", "Device", "Targets", "The default for"), profiles)
    yield "### The figures of a profile"
    yield "Under `[cpu]` and each `[[accelerator]]`:"
    common = figures(Processor)
    yield table(("Figure", "Meaning", "Default"), common)
    yield "An accelerator also has:"
    yield table(("Figure", "Meaning", "Default"), figures(Accelerator)[len(common) :])
    yield "## Ops and rules"
    for info in built_in:
        yield from entry(explain(info.name), f"**{info.title}.**")


def figures(kind: type[Processor]) -> list[tuple[str, str, str]]:
    words: dict[object, str] = {MISSING: "required", None: ""}
    return [
        (f"`{each.name}`", get_args(each.type)[1], words.get(each.default, str(each.default)))
        for each in fields(kind)
        if get_origin(each.type) is Annotated
    ]


def back_ends_page() -> Iterator[str]:
    yield "# Built-in back ends"
    yield (
        "The guide is [Back ends](../back-ends.md). `cpu` is another name for `xnnpack`, and\n"
        "`reference` for `builtin`. They have been run on x86-64 Linux only."
    )
    backends = [get_backend(name) for name in [*_BUILT_IN, "delegate:PATH"]]
    said = {True: "yes", False: "no"}
    rows = [
        (f"`{b.name}`", b.reads, b.writes, said[b.keeps_state], said[b.resizes]) for b in backends
    ]
    yield table(("Name", "Inputs", "Outputs", "State", "Dynamic shapes"), rows)
    yield "Outputs marked `own` stay in the back end's buffer, which it lends until its next call."
    for backend in backends:
        yield f"## {backend.name}"
        yield prose(inspect.getdoc(backend) or "")


def limits_page() -> Iterator[str]:
    yield "# Limits of size"
    yield "[Limits and untrusted input](../limits.md) says what happens past each."
    for heading, limits in LIMITS.items():
        yield f"## {heading}"
        yield table(("What", "Limit"), [(what, limit(*rest)) for what, *rest in limits])


def limit(place: str, unit: str) -> str:
    module, name, *key = place.split()
    value = getattr(import_module(f"unseam.{module}"), name)
    return f"{(value[key[0]] if key else value) / UNITS[unit]:,.15g} {unit}".strip()


def python_page() -> Iterator[str]:
    yield "# Python functions and classes"
    yield "`help()` prints the same. The guide is [The Python API](../python.md)."
    for name in unseam.__all__:
        if inspect.isfunction(function := getattr(unseam, name)):
            yield f"## {name}"
            yield fenced(textwrap.fill(call(function), 100, subsequent_indent="    "))
            yield prose(inspect.getdoc(function) or "")
    for kind in (unseam.Session, backend_api.Backend, backend_api.Executable):
        yield f"## {kind.__name__}"
        yield prose(inspect.getdoc(kind) or "")
        rows = [
            (f"`{call(m) if callable(m) else name}`", " ".join((inspect.getdoc(m) or "").split()))
            for name, m in vars(kind).items()
            if name[0] != "_" and (inspect.isfunction(m) or isinstance(m, property))
        ]
        yield table(("Member", "Meaning"), rows)


def call(function: Any) -> str:
    """Its signature, without the types."""
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return f"{function.__name__}{inspect.Signature(bare)}"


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
