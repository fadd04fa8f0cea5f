"""Text that stays text in GitHub's Markdown.

Only a code span is safe from all of links, mentions, issue numbers, emoji, maths and HTML, since
GitHub finds some of those after it has undone escapes.
"""

import html
import re

from unseam.report.wording import printable

_LONGEST = 300
_WORD = re.compile(r"`([^`]+)`([.,;:]?)(?=\s|$)|\S+")
_PLAIN = r"[A-Za-z]+(?:[-'][A-Za-z]+)*\d{0,3}|-?\d{1,6}(?:[.,]\d{1,4})*[%x]?"
_HARMLESS = re.compile(rf"[(']?(?:(?!www\b)(?:{_PLAIN}))?'?\)?[.,;:]?", re.I | re.A)
_EDGES = re.compile(r"(\(?)(.+?)(\)?[.,;:]?)")


def code(text: str, limit: int = _LONGEST) -> str:
    text = printable(text, limit)
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " * (not text or text[0] in "` " or text[-1] in "` ")
    return f"{fence}{padding}{text}{padding}{fence}"


def prose(text: str, limit: int = _LONGEST) -> str:
    """A sentence that may quote a model. Each word that could be markup goes in a code span."""
    return _WORD.sub(_word, printable(text, limit))


def _word(match: re.Match[str]) -> str:
    if match[1]:
        return code(match[1]) + match[2]
    if _HARMLESS.fullmatch(match[0]):
        return match[0]
    edges = _EDGES.fullmatch(match[0])
    assert edges
    return edges[1] + code(edges[2]) + edges[3]


def row(*cells: str) -> str:
    """A bar ends a cell even inside a code span."""
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def heading_rows(*titles: str) -> list[str]:
    return [row(*titles), row(*["---"] * len(titles))]


def html_code(text: str) -> str:
    """For a `<summary>`, in which Markdown is not read."""
    return f"<code>{html.escape(printable(text, _LONGEST))}</code>"
