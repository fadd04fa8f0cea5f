"""Profiles as TOML. A figure is a number, or `{ value = N, source = "..." }`."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import Any

from unseam.profiles.profile import LARGEST, SMALLEST, Accelerator, Processor, Profile
from unseam.textfile.toml import Value

FORMAT = 1
_REQUIRED = ("float_gmacs", "int8_gmacs", "memory_gbps")
_CPU_FIGURES = tuple(f.name for f in fields(Processor) if f.name != "sources")
_ACCELERATOR_FIGURES = tuple(
    f.name for f in fields(Accelerator) if f.name not in ("sources", "targets", "builtin_speed")
)
_LEAST = {"dispatch_us": 0, "compile_ms_per_op": 0, "on_chip_bytes": 0, "spread": 1}


def read_profile(file: Value, name: str) -> Profile:
    keys = file.document(FORMAT, "title", "cpu", "accelerator", required=["cpu"])
    cpu = keys["cpu"].table("source", *_CPU_FIGURES, required=_REQUIRED)
    taken: set[str] = set()
    tables = keys["accelerator"].items() if "accelerator" in keys else []
    return Profile(
        name,
        keys["title"].text() if "title" in keys else name,
        Processor(**_figures(cpu)),
        tuple(_accelerator(table, taken) for table in tables),
    )


def _accelerator(table: Value, taken: set[str]) -> Accelerator:
    keys = table.table("targets", "source", *_ACCELERATOR_FIGURES, required=["targets", *_REQUIRED])
    targets = []
    for item in keys.pop("targets").items():
        targets.append(item.text().strip().lower())
        if targets[-1] in taken:
            raise item.error(f"the target {targets[-1]} is given twice.")
        taken.add(targets[-1])
    found = Accelerator(targets=tuple(targets), **_figures(keys))
    if found.least_sync_ms > found.most_sync_ms:
        raise (keys.get("least_sync_ms") or keys["most_sync_ms"]).error(
            f"least_sync_ms ({found.least_sync_ms:g}) is above"
            f" most_sync_ms ({found.most_sync_ms:g})."
        )
    return found


def _figures(keys: dict[str, Value]) -> dict[str, Any]:
    """The table's own `source` is that of each figure that names none."""
    usual = keys.pop("source").text() if "source" in keys else ""
    figures, sources = {}, {}
    for key, value in keys.items():
        parts = {"value": value}
        if isinstance(value.data, dict):
            parts = value.table("value", "source", required=["value"])
        figures[key] = parts["value"].number(_LEAST.get(key, SMALLEST))
        if figures[key] > LARGEST:
            raise value.error(f"{key} is too large; the limit is {LARGEST:g}.")
        if source := parts["source"].text() if "source" in parts else usual:
            sources[key] = source
    return {**figures, "sources": sources}


def profile_text(profile: Profile) -> str:
    lines = [f"format = {FORMAT}", f"title = {_quoted(profile.title)}", "", "[cpu]"]
    lines += _figure_lines(profile.cpu, _CPU_FIGURES)
    for accelerator in profile.accelerators:
        targets = ", ".join(map(_quoted, accelerator.targets))
        lines += ["", "[[accelerator]]", f"targets = [{targets}]"]
        lines += _figure_lines(accelerator, _ACCELERATOR_FIGURES)
    return "\n".join(lines) + "\n"


def _figure_lines(processor: Processor, keys: Sequence[str]) -> Iterator[str]:
    for key in keys:
        if (value := getattr(processor, key)) is not None:
            source = processor.sources.get(key, "a default, by judgement")
            yield f"{key} = {{ value = {value:.10g}, source = {_quoted(source)} }}"


def _quoted(text: str) -> str:
    return json.dumps("".join(c if c.isprintable() else "?" for c in text), ensure_ascii=False)
