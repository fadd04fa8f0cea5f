"""The runtime's releases, on one line of time: TensorFlow Lite 2.14 to 2.20, then LiteRT 2.1 on."""

import re
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from unseam.errors import UnseamError
from unseam.ir.runtime_versions import Version, parse_version, version_text

# The newest ops that each LiteRT loads, in the numbers that files use. Measured on its wheels.
_OPS_SINCE = {(2, 1): (2, 21, 0), (2, 1, 6): (2, 22, 0), (2, 2): (2, 23, 0)}
_TENSORFLOW_LITE = range(14, 21)
_LITERT = range(1, 5)
KNOWN = "TensorFlow Lite 2.14 to 2.20, and LiteRT 2.1 to 2.4"


class Release(NamedTuple):
    """Older sorts first. Without a third number, it stands for the oldest of its line."""

    is_litert: bool
    number: Version

    @property
    def title(self) -> str:
        return f"{'LiteRT' if self.is_litert else 'TensorFlow Lite'} {version_text(self.number)}"

    @property
    def ops(self) -> Version:
        """The highest `min_runtime_version` that it loads."""
        if self.is_litert:
            return max(ops for since, ops in _OPS_SINCE.items() if since <= self.number)
        return (*self.number[:2], 0)


@cache
def release_named(text: str) -> Release:
    """LiteRT began to count again, and has not come to the numbers that TensorFlow Lite had."""
    match = re.fullmatch(r"2\.(\d\d?)(?:\.\d\d?)?", text, re.A)
    if not match or int(match[1]) not in (*_TENSORFLOW_LITE, *_LITERT):
        raise UnseamError(
            f"the release {text!r} is not known. Those that are: {KNOWN}."
            " For LiteRT 1.x or 2.0, name 2.16."
        )
    return Release(int(match[1]) in _LITERT, parse_version(text))


def known_release(version: str) -> Release | None:
    """For the version of an installed package, such as `2.14.0` or `2.1.4.dev1`."""
    with suppress(UnseamError):
        return release_named(".".join(version.split(".")[:3]))
    return None


NEWEST = release_named("2.4")
FIRST_COMPILED_MODEL = release_named("2.1")
