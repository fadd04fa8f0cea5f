"""`explain` pages and the list of targets, for a terminal."""

import textwrap
from typing import TYPE_CHECKING

from click import style

from unseam.api.explain import Page
from unseam.api.list_targets import DeviceInfo, TargetInfo
from unseam.report.wording import printable

if TYPE_CHECKING:
    from unseam.api.list_backends import BackendInfo

_WIDTH = 100


def page_text(page: Page) -> str:
    width = max(map(len, page.facts), default=0) + 2
    facts = [
        textwrap.fill(
            value,
            _WIDTH,
            initial_indent=label.ljust(width),
            subsequent_indent=" " * width,
            break_on_hyphens=False,
        )
        for label, value in page.facts.items()
    ]
    examples = [f"{name}:\n{textwrap.indent(text, '    ')}" for name, text in page.examples.items()]
    title = style(": ".join(filter(None, (page.name, page.title))), bold=True)
    return "\n\n".join(filter(None, [title, page.text, "\n".join(facts), *examples]))


def backends_text(backends: list["BackendInfo"]) -> str:
    width = max(len(backend.name) for backend in backends) + 2
    lines = ["Back ends, for `compile`, `run` and `bench`; `delegate:PATH` names any other:"]
    for backend in backends:
        state = f"works on {backend.device}" if backend.device else f"no: {backend.problem}"
        name = style(printable(backend.name).ljust(width), bold=True)
        wrapped = textwrap.wrap(printable(state), _WIDTH - min(width, 40), break_on_hyphens=False)
        lines.append(name + ("\n" + " " * width).join(wrapped))
    return "\n".join(lines)


def devices_text(devices: list[DeviceInfo]) -> str:
    width = max(len(device.name) for device in devices) + 2
    lines = ["Device profiles, for `check --device`; * marks a target's default:"]
    for device in devices:
        names = ", ".join(name + "*" * (name in device.default_for) for name in device.targets)
        lines += [style(device.name.ljust(width), bold=True) + device.title, " " * width + names]
    return "\n".join(lines)


def targets_text(targets: list[TargetInfo]) -> str:
    width, lines = max(len(target.name) for target in targets) + 2, []
    for target in targets:
        if target.problem:
            name = style(printable(target.name).ljust(width), fg="red")
            lines.append(f"{name}broken: {printable(target.problem)}")
            continue
        lines.append(style(target.name.ljust(width), bold=True) + target.title)
        rules = f"rules for {target.upstream}, {target.evidence}"
        lines.append(f"{'':{width}}{rules}; keeps {target.keeps}")
        if target.runs_here is not None:
            where = f" on {printable(target.device)}" if target.device else ""
            lines.append(
                f"{'':{width}}{'runs' if target.runs_here else 'does not run'} here{where}"
            )
    return "\n".join(lines)
