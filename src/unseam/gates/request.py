"""The gates that a user can ask for."""

import re
from dataclasses import dataclass

from unseam.arguments.sources import StrPath, Words, words
from unseam.errors import UnseamError
from unseam.textfile.toml import nearest_hint

FAULTS = ("hazard", "flex")
NO_FAULT = "none"  # lets a flag switch off what the settings ask for

_SHARE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(%?)\s*", re.A)


@dataclass(frozen=True, kw_only=True)
class Gates:
    """What every model must meet on every target. The fields are the command's flags."""

    require_whole: bool = False
    fail_above_partitions: int | None = None
    fail_below_share: float | None = None  # from 0 to 1
    fail_on: Words = ()  # hazard, flex or both
    baseline: StrPath | None = None
    update_baseline: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "fail_on", _faults(self.fail_on))
        partitions, share = self.fail_above_partitions, self.fail_below_share
        if partitions is not None and partitions < 0:
            raise UnseamError(f"--fail-above-partitions is {partitions}; give 0 or more.")
        if share is not None and not 0 <= share <= 1:
            raise UnseamError(f"--fail-below-share is {share}; give a share from 0 to 1.")
        if self.update_baseline and self.baseline is None:
            raise UnseamError("--update-baseline needs --baseline FILE, the file to write.")

    @property
    def flags(self) -> dict[str, str]:
        """Each gate that is asked for, as it is written on the command line."""
        flags = {}
        if self.require_whole:
            flags["whole"] = "--require-whole"
        if self.fail_above_partitions is not None:
            flags["partitions"] = f"--fail-above-partitions {self.fail_above_partitions}"
        if self.fail_below_share is not None:
            flags["share"] = f"--fail-below-share {self.fail_below_share * 100:g}%"
        flags |= {fault: f"--fail-on {fault}" for fault in self.fail_on}
        if self.baseline is not None:
            flags["baseline"] = (
                f"--baseline {self.baseline}" + " --update-baseline" * self.update_baseline
            )
        return flags


def parse_share(text: str) -> float | None:
    """0.9 or 90%. A bare 90 is refused, since a bare 1 could then be either."""
    if not (match := _SHARE.fullmatch(text)):
        return None
    share = float(f"{match[1]}e-2" if match[2] else match[1])
    return share if share <= 1 else None


def _faults(given: Words) -> tuple[str, ...]:
    chosen = [word.lower() for word in words(given)]
    for word in chosen:
        if word not in (*FAULTS, NO_FAULT):
            raise UnseamError(f"--fail-on does not know {word!r}. {nearest_hint(word, FAULTS)}")
    return tuple(fault for fault in FAULTS if fault in chosen)
