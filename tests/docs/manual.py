"""The README and the pages under docs/, taken apart.

A comment on the line above a fenced block, which readers do not see, says how to test it. Several
directions are parted by semicolons.

    not run: REASON     its commands are only parsed, and its Python only compiled
    needs: gpu, corpus  pytest's markers; a page's blocks with the same needs share one folder
    exits: 1 0          each command's status, where one is not 0
    target: acme.toml   the block is a file of that kind, saved under that name for later blocks
    source: ir/ops/x.py the block is a new source file, which `test_extending` adds to a copy

In a `console` block, the lines under a command must be in its output, in order. `...` stands for
anything, and so does a measured time or error.
"""

import re
import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

ROOT = Path(__file__).parents[2]
FILE_KINDS = {"target", "profile", "policy", "baseline", "settings", "package", "lifetimes"}

_FENCED = re.compile(
    r"(?:^<!-- (?P<directions>[^\n]*) -->\n)?^```(?P<language>\w*)\n(?P<text>.*?)^```$",
    re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True)
class Command:
    line: str
    shown: list[str]

    @property
    def words(self):
        return shlex.split(self.line, comments=True)


@dataclass(frozen=True)
class Block:
    where: str
    language: str
    text: str
    directions: dict[str, str]

    @property
    def is_shell(self):
        return self.language in ("sh", "console")

    @property
    def file_kind(self):
        return next((kind for kind in self.directions if kind in FILE_KINDS), None)

    @property
    def runs(self):
        is_example = self.is_shell or self.language == "python" or self.file_kind
        return bool(is_example) and self.directions.keys().isdisjoint({"not run", "source"})

    @property
    def needs(self):
        return tuple(sorted(re.findall(r"\w+", self.directions.get("needs", ""))))

    @property
    def commands(self):
        found = []
        for line in self.text.replace("\\\n", " ").splitlines() if self.is_shell else []:
            if self.language == "console" and not line.startswith("$ "):
                found[-1].shown.append(line)
            elif line.strip():
                found.append(Command(line.removeprefix("$ "), []))
        return found

    @property
    def statuses(self):
        given = self.directions.get("exits", "0 " * len(self.commands))
        return [int(status) for status in given.split()]


@dataclass(frozen=True)
class Page:
    path: Path

    def __str__(self):
        return self.path.relative_to(ROOT).as_posix()

    @cached_property
    def text(self):
        return self.path.read_text(encoding="utf-8")

    @property
    def is_generated(self):
        return "scripts/generate_docs.py" in self.text.partition("\n")[0]

    @cached_property
    def blocks(self):
        return [self._block(match) for match in _FENCED.finditer(self.text)]

    def _block(self, match):
        line = self.text.count("\n", 0, match.start("text"))
        pairs = [each.partition(":") for each in (match["directions"] or "").split(";") if each]
        directions = {key.strip(): value.strip() for key, _, value in pairs}
        return Block(f"{self}:{line}", match["language"], match["text"], directions)

    @cached_property
    def prose(self):
        return _FENCED.sub("", self.text)

    @property
    def code_spans(self):
        spans = re.findall(r"`([^`]+)`", self.prose)
        return [" ".join(span.replace(r"\|", "|").split()) for span in spans]

    @property
    def links(self):
        return re.findall(r"(?<!\\)\]\(([^)\s]+)\)", re.sub(r"`[^`]+`", "", self.prose))

    @cached_property
    def anchors(self):
        """As GitHub makes them."""
        headings = re.findall(r"^#+ (.*)", self.prose, re.MULTILINE)
        return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


PAGES = [Page(path) for path in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]]
WRITTEN = [page for page in PAGES if not page.is_generated]
