"""Filling a template. Every value is escaped, and the page may load nothing from anywhere."""

import base64
import hashlib
import json
import sys
from functools import cache
from importlib.resources import files
from typing import Any

from click import unstyle
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from unseam._version import __version__
from unseam.report import wording
from unseam.report.html.states import STATES

_STYLES = ("page.css", "placement.css", "graph.css", "plots.css", "adapting.css")
_SCRIPTS = ("dom.js", "placement.js", "graph.js", "sidebar.js", "main.js")


def render(template: str, *, data: object = None, **context: Any) -> str:
    """`data` is for the page's script. A page without any has no script."""
    style, script = _joined(_STYLES), _joined(_SCRIPTS) if data else ""
    policy = {
        "default-src": "'none'",
        "style-src": _hash(style),
        "script-src": _hash(script) if script else "'none'",
        "img-src": "data:",  # the blank icon, without which a browser asks the server for one
        "base-uri": "'none'",
        "form-action": "'none'",
        "require-trusted-types-for": "'script'",
    }
    return (
        _environment()
        .get_template(template)
        .render(
            policy=Markup("; ".join(f"{name} {value}" for name, value in policy.items())),
            style=Markup(style),
            script=Markup(script),
            data=_embedded(data),
            **context,
        )
    )


def visible(text: str) -> str:
    """In full, with control and direction characters shown as escapes."""
    return text if text.isprintable() else wording.printable(text, sys.maxsize)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: visible(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {
        "counted": wording.counted,
        "figure": _figure,
        "grouped": "{:,}".format,
        "lines": lambda lines: Markup("\n").join(map(visible, lines)),
        "op_name": wording.op_name,
        "percent": wording.percent,
        "prose": _prose,
        "size": wording.size,
    }
    environment.globals |= {"version": __version__, "states": STATES}
    return environment


def _figure(value: float, digits: int = 3) -> str:
    """To so many significant digits, with an exponent only if it is tiny or huge."""
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.0f}" if 1000 <= abs(rounded) < 1e7 else f"{rounded:g}".replace("e-0", "e-")


def _prose(line: str) -> Markup:
    """A line of the text report, with what it has in backticks as code."""
    parts = visible(unstyle(line).strip()).split("`")
    if len(parts) % 2 == 0:
        parts = ["`".join(parts)]
    return Markup().join(
        Markup("<code>{}</code>").format(part) if number % 2 else part
        for number, part in enumerate(parts)
    )


def _embedded(data: object) -> Markup:
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":"), check_circular=False)
    return Markup(text.replace("<", "\\u003c"))  # so that nothing can end the script element


@cache
def _joined(names: tuple[str, ...]) -> str:
    return "\n".join((files(__package__) / "assets" / name).read_text("utf-8") for name in names)


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
