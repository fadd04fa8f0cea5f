"""A pasted log without its wrapping: colours, quote marks, timestamps and tags."""

import re
from bisect import bisect_right
from itertools import accumulate

_COLOUR = re.compile(r"(?:\x1b|\^\[|\\033|\\x1b|␛|\ufffd)\[[0-9;]{0,20}[A-Za-z]")
_LONG_BLANK = re.compile(r"[^\S\n]{200,}")  # which would make later patterns slow
_QUOTE = re.compile(r"(?:> ?)+")
_TIME = r"(?:\d{4}-)?(?:\d\d-\d\d[ T])?\d\d:\d\d:\d\d[.,]\d+(?:Z| ?[+-]\d{4})?"
_TAG = r"(?P<tag>[^\s:(][^:(]{0,60}?)"
_CONSOLES = [
    re.compile(pattern)
    for pattern in (
        rf"\s*{_TIME} +(?:\S+ +)?\d+ +\d+ [VDIWEFA] {_TAG} *: ?",  # logcat -v threadtime
        rf"\s*(?:{_TIME}:? +)?(?:\d+-\d+/\S+ +)?[VDIWEFA]/{_TAG} *(?:\( *\d+\))?: ?",  # brief, time
        rf"\s*{_TIME} +\d+-\d+ +(?P<tag>\S+) +(?:\S+ +)?[VDIWEFA](?:  ?|$)",  # Android Studio
        rf"\s*{_TIME} (?P<tag>[^\[]{{1,60}})\[\d+:\w+\] ?",  # Xcode
        rf"\s*{_TIME} +(?P<tag>)[VDIWEFA](?:  |$)",  # Android Studio's compact view
        r"\s*[VDIWEF] (?P<tag>[\w.-]{1,60}) *: ",  # logcat, with the times cut off
        r"\s*\[\d\d/\w{3}/\d{4}:[^]]{0,60}\](?P<tag>)(?: \[[^]]{1,200}\]){0,3} ",  # Qualcomm AI Hub
    )
]
# What LiteRT, glog and a CI runner put first. The source file stays: it tells the runtimes apart.
_LEVEL = re.compile(
    rf"\s*(?:(?:VERBOSE|DEBUG|INFO|WARNING|WARN|ERROR): ?|[IWEF]\d{{4}} [\d:.]+ +\d+ |{_TIME}:? )+"
)
_MARKS = {" ": r"\s{0,200}", "[": "(?:", "]": ")?"}
_FIELDS = {
    "{name}": r"\w{1,60}",
    "{reason}": ".*",
    "{decimal}": r"\d[\d\n]{0,12}(?:\.[\d\n]{0,12})?(?:e\+\d\d)?",
}


class Transcript:
    """The messages, with each tag's together, so that another app's lines part none of them."""

    def __init__(self, log: str) -> None:
        by_tag: dict[str, list[tuple[int, str]]] = {}
        tag = ""
        plain = _LONG_BLANK.sub("  ", _COLOUR.sub("", log).replace("\xa0", " "))
        for number, line in enumerate(plain.split("\n"), 1):
            line = _without(_QUOTE, line)
            if prefix := next(filter(None, (console.match(line) for console in _CONSOLES)), None):
                tag, line = prefix["tag"], line[prefix.end() :]
            if (line := _without(_LEVEL, line)).strip():
                by_tag.setdefault(tag, []).append((number, line))
        self.lines = [line for lines in by_tag.values() for line in lines]
        self.text = "\n".join(text for _, text in self.lines)
        self._ends = list(accumulate(len(text) + 1 for _, text in self.lines))

    def line_at(self, offset: int) -> int:
        """The number, in the file, of the line that holds this character of `text`."""
        return self.lines[bisect_right(self._ends, offset)][0]


def _without(prefix: re.Pattern[str], line: str) -> str:
    match = prefix.match(line)
    return line[match.end() :] if match else line


def phrase(template: str) -> re.Pattern[str]:
    """A pattern for a sentence that may be wrapped anywhere.

    `[...]` may be missing, `{name}` is a word, `{reason}` the rest of the line, `{decimal}` a
    measurement, and any other field a count.
    """
    parts: list[str] = []
    for token in re.findall(r"\{\w+\}|.", template):
        if len(token) == 1:
            parts.append(_MARKS.get(token) or re.escape(token) + r"\n?")
            continue
        field = _FIELDS.get(token, r"\d{1,9}")
        if token not in ("{reason}", "{decimal}"):
            # What stands before a sentence's opening field belongs to the line above.
            field = rf"{field}(?:\n{field})?" if parts else rf"\b{field}"
        parts.append(rf"(?P<{token[1:-1]}>{field})\n?")
    return re.compile("".join(parts))


def fields(match: re.Match[str]) -> dict[str, str]:
    """The fields of a phrase that are there."""
    return {name: text.replace("\n", "") for name, text in match.groupdict().items() if text}
