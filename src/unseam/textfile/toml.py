"""TOML whose values know where they stand, so that each error names the file and the line.

keys = read_toml(path).document(1, "name", "types", required=["name"])
types = [item.word(TYPES, "element type") for item in keys["types"].items()]
"""

import difflib
import math
import re
import tomllib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from unseam.errors import UnseamError
from unseam.textfile.decoding import read_text
from unseam.textfile.positions import KeyPath, key_lines

_MOST_BYTES = 1_000_000
_MOST_WORDS_LISTED = 16
_INTEGERS = range(-(2**63), 2**63)  # TOML's own, which tomllib does not enforce
MOST_KEY_PARTS = 64  # tomllib takes time and memory in the square of this
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\."""
_DEEP_KEY = re.compile(rf"(?:^|[\[{{,])(?:{_KEY_PART}){{{MOST_KEY_PARTS}}}", re.MULTILINE)
_PLACE = re.compile(r" \(at (?:line (\d+), column \d+|end of document)\)$")


def read_toml(path: Path) -> "Value":
    return parse_toml(read_text(path, _MOST_BYTES), str(path))


def parse_toml(text: str, origin: str) -> "Value":
    """`origin` is what errors call the text."""
    text = text.replace("\N{NO-BREAK SPACE}", " ")  # as copied from a web page
    if _DEEP_KEY.search(text):
        raise UnseamError(f"{origin} is nested too deeply.")
    try:
        return Value(tomllib.loads(text), (), origin, text)
    except RecursionError:
        raise UnseamError(f"{origin} is nested too deeply.") from None
    except ValueError as error:
        place = _PLACE.search(str(error))
        line = place[1] if place and place[1] else text.rstrip().count("\n") + 1
        cause = _PLACE.sub("", str(error))
        advice = " Text goes in straight quotes." if cause == "Invalid value" else ""
        raise UnseamError(f"{origin}, line {line}: not valid TOML: {cause}.{advice}") from None


def nearest_hint(word: str, valid: Collection[str]) -> str:
    """A sentence with the nearest valid word. If none is near and they are few, it lists them."""
    folded = {_fold(each): each for each in valid}
    few = len(valid) <= _MOST_WORDS_LISTED
    nearest = difflib.get_close_matches(_fold(word)[:100], folded, 1, 0.6 if few else 0)
    if nearest:
        return f"Did you mean {folded[nearest[0]]}?"
    return f"The choices are {', '.join(valid)}." if valid else "There are none here."


def _fold(word: str) -> str:
    return word.strip().lower().replace("-", "_")


@dataclass(frozen=True)
class Value:
    """A part of a file. Each method returns it as one kind of thing, or raises `UnseamError`."""

    data: Any
    path: KeyPath
    origin: str
    source: str

    def error(self, message: str) -> UnseamError:
        line = key_lines(self.source).get(self.path, 1)
        return UnseamError(f"{self.origin}, line {line}: {message}")

    def expected(self, kind: str) -> UnseamError:
        key = next((part for part in reversed(self.path) if isinstance(part, str)), "the file")
        subject = f"each item of {key}" if self.path and isinstance(self.path[-1], int) else key
        return self.error(f"{subject} must be {kind}, not {_shown(self.data)}.")

    def document(
        self, version: int, *keys: str, required: Sequence[str] = ()
    ) -> dict[str, "Value"]:
        """The top table of a file that says `format = N`, where N is at most `version`."""
        # First, since a later format has keys that this one does not know.
        stated = self.entries().get("format")
        if stated and stated.integer(least=1) > version:
            raise stated.error(f"format {stated.data} needs a later Unseam; this reads {version}.")
        found = self.table("format", *keys, required=required)
        if "format" not in found:
            raise self.error(f"the file must start with `format = {version}`.")
        return found

    def entries(self) -> dict[str, "Value"]:
        """A table with keys of the user's choice."""
        if not isinstance(self.data, dict):
            raise self.expected("a table")
        return {key: self._child(key) for key in self.data}

    def table(
        self, *keys: str, required: Sequence[str] = (), noun: str = "key"
    ) -> dict[str, "Value"]:
        """A table with some of these keys, in any letter case."""
        found: dict[str, Value] = {}
        for written, value in self.entries().items():
            key = replace(value, data=written).word(keys, noun)
            if found.setdefault(key, value) is not value:
                raise value.error(f"{key} is given twice.")
        for key in required:
            if key not in found:
                raise self.error(f"the key {key} is missing.")
        return found

    def items(self) -> list["Value"]:
        """A list. A lone value counts as a list of one."""
        if isinstance(self.data, list):
            return [self._child(index) for index in range(len(self.data))]
        return [self]

    def word(self, valid: Collection[str], noun: str) -> str:
        """One of `valid`, spelt as it is there."""
        written = self.text()
        if written in valid:
            return written
        for word in valid:
            if _fold(word) == _fold(written):
                return word
        raise self.error(f"there is no {noun} {_shown(written)}. {nearest_hint(written, valid)}")

    def text(self) -> str:
        if not isinstance(self.data, str):
            raise self.expected("text in quotes")
        return self.data

    def flag(self) -> bool:
        if not isinstance(self.data, bool):
            raise self.expected("true or false")
        return self.data

    def integer(self, least: int | None = 0) -> int:
        if type(self.data) is not int or (least is not None and self.data < least):
            raise self.expected("a whole number" + (f", {least} or more" * (least is not None)))
        if self.data not in _INTEGERS:
            raise self.expected("a whole number that fits 64 bits")
        return self.data

    def number(self, least: float | None = 0) -> float:
        finite = type(self.data) in (int, float) and abs(self.data) < 1e300
        if not finite or self.data < (-math.inf if least is None else least):
            raise self.expected("a number" + (f", {least} or more" * (least is not None)))
        return float(self.data)

    def _child(self, key: str | int) -> "Value":
        return Value(self.data[key], (*self.path, key), self.origin, self.source)


def _shown(data: Any) -> str:
    if isinstance(data, dict | list):
        return "a table" if isinstance(data, dict) else "a list"
    if isinstance(data, str):
        return f'"{data[:60]}"'
    return str(data).lower()[:60]
