"""The line of each key and item of a TOML text, which `tomllib` does not give."""

import re
import tomllib
from collections import deque
from typing import TypeAlias

KeyPath: TypeAlias = tuple[str | int, ...]

_TOKEN = re.compile(
    "|".join(
        [
            r"#[^\n]*",
            r'"""(?:\\.|[^\\])*?"{3,5}',
            r"'''.*?'{3,5}",
            r'"(?:\\.|[^"\\])*"',
            r"'[^']*'",
            r"[\w+:-]+",
            r"[^ \t]",
        ]
    ),
    re.S,
)


def key_lines(text: str) -> dict[KeyPath, int]:
    """The text must be valid TOML."""
    return _Scanner(text).document()


class _Scanner:
    def __init__(self, text: str) -> None:
        self._tokens: deque[tuple[str, int]] = deque()
        self._lines: dict[KeyPath, int] = {}
        line = 1
        for token in _TOKEN.findall(text + "\n"):
            if not token.startswith("#"):
                self._tokens.append((token, line))
            line += token.count("\n")

    def document(self) -> dict[KeyPath, int]:
        table: KeyPath = ()
        latest: dict[KeyPath, int] = {}  # the last item of each array of tables
        while self._tokens:
            if self._take("["):
                table = self._header(latest)
            elif not self._take("\n", "]"):
                self._pair(table)
        return self._lines

    def _header(self, latest: dict[KeyPath, int]) -> KeyPath:
        appends, line = self._take("["), self._tokens[0][1]
        keys = self._keys("]")
        path: KeyPath = ()
        for depth, key in enumerate(keys, 1):
            path = self._note(path, key, line)
            if appends and depth == len(keys):
                latest[path] = latest.get(path, -1) + 1
            if path in latest:
                path = self._note(path, latest[path], line)
        return path

    def _pair(self, path: KeyPath) -> None:
        line = self._tokens[0][1]
        for key in self._keys("="):
            path = self._note(path, key, line)
        self._value(path)

    def _value(self, path: KeyPath) -> None:
        if self._take("["):
            count = 0
            while not self._take("]"):
                if not self._take("\n", ","):
                    self._value(self._note(path, count, self._tokens[0][1]))
                    count += 1
        elif self._take("{"):
            while not self._take("}"):
                if not self._take("\n", ","):
                    self._pair(path)
        else:
            while self._tokens[0][0] not in ("\n", ",", "]", "}"):
                self._tokens.popleft()

    def _keys(self, end: str) -> list[str]:
        keys: list[str] = []
        while (token := self._tokens.popleft()[0]) != end:
            if token != ".":
                keys += tomllib.loads(f"{token} = 0") if token[0] in "'\"" else [token]
        return keys

    def _note(self, parent: KeyPath, key: str | int, line: int) -> KeyPath:
        self._lines.setdefault((*parent, key), line)
        return (*parent, key)

    def _take(self, *wanted: str) -> bool:
        return self._tokens[0][0] in wanted and bool(self._tokens.popleft())
