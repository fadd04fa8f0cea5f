"""Comparing a run with a saved one, and saving it."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from unseam.arguments.sources import file_of, source_label
from unseam.errors import UnseamError
from unseam.gates.baseline_file import Records, read_records, write_records
from unseam.gates.record import Record
from unseam.gates.result import GateFailure
from unseam.predict.result import ModelReport
from unseam.tflite.files import check_writable

_IN_MEMORY = source_label(None)
_ADVICE = "--update-baseline records it"
_MOST_NAMED = 5


class Baseline:
    """A run may be of only some models and targets, as a commit hook's is."""

    def __init__(self, path: Path, may_be_new: bool) -> None:
        self._path = path
        if may_be_new:
            check_writable(path)
        elif not os.path.lexists(path):
            raise UnseamError(f"the baseline {path} does not exist; --update-baseline writes it.")
        self._records: Records = read_records(path) if os.path.lexists(path) else {}

    def compare(self, models: Sequence[ModelReport], notes: list[str]) -> list[GateFailure]:
        failures: list[GateFailure] = []
        keys = self._keys(models)
        unclaimed = [key for key in self._records if key not in keys]
        for model, key in zip(models, keys, strict=True):
            if key not in self._records and (former := self._former_name(key, unclaimed, keys)):
                notes.append(f"{model.path} is compared with the baseline of {former}.")
                unclaimed.remove(former)
                key = former
            failures += _compare(model, self._records.get(key, {}), notes)
        if unclaimed:
            notes.append(f"In the baseline, but not checked: {_named(unclaimed)}.")
        return failures

    def update(self, models: Sequence[ModelReport]) -> list[str]:
        """What was not checked stays, unless its file is gone."""
        records = {key: dict(targets) for key, targets in self._records.items()}
        keys = self._keys(models)
        gone = [key for key in records if key not in keys and not self._may_exist(key)]
        for key in gone:
            del records[key]
        for model, key in zip(models, keys, strict=True):
            for target, report in model.targets.items():
                records.setdefault(key, {})[target] = Record.of(model, report)
        if records == self._records and self._path.exists():
            return [f"The baseline {self._path} is up to date."]
        write_records(self._path, records)
        dropped = [f"Dropped from it, since the file is gone: {_named(gone)}."] * bool(gone)
        return [f"Wrote the baseline {self._path}.", *dropped]

    def _keys(self, models: Sequence[ModelReport]) -> list[str]:
        keys = [self._key(model.path) for model in models]
        if keys.count(_IN_MEMORY) > 1:
            raise UnseamError("models given as bytes have no names; give each its own baseline.")
        return keys

    def _key(self, path: str) -> str:
        """The same from any working folder, and on any system."""
        if (outer := file_of(path)) == _IN_MEMORY:
            return path
        file = Path(os.path.realpath(Path(outer).parent), Path(outer).name)
        with suppress(ValueError):  # it is on another drive
            file = Path(os.path.relpath(file, os.path.realpath(self._path.parent)))
        text = (
            (file.as_posix() + path.removeprefix(outer)).encode(errors="backslashreplace").decode()
        )
        return unicodedata.normalize("NFC", text)

    def _may_exist(self, key: str) -> bool:
        return key.startswith(_IN_MEMORY) or os.path.lexists(file_of(f"{self._path.parent}/{key}"))

    def _former_name(self, key: str, unclaimed: list[str], keys: list[str]) -> str | None:
        """A lone model is the baseline's lone one. Another may have moved to a new folder."""
        if len(keys) == len(self._records) == 1:
            return unclaimed[0]
        name = PurePosixPath(key).name
        moved = [k for k in unclaimed if PurePosixPath(k).name == name and not self._may_exist(k)]
        return moved[0] if len(moved) == 1 else None


def _compare(
    model: ModelReport, saved: dict[str, Record], notes: list[str]
) -> Iterator[GateFailure]:
    for target, report in model.targets.items():
        now, old = Record.of(model, report), saved.get(target)
        if old is None and now.is_faultless:
            notes.append(f"{model.path} on {target} is new, and whole; {_ADVICE}.")
        elif old is None:
            yield GateFailure("baseline", model.path, target, f"not in the baseline; {_ADVICE}")
        elif losses := now.losses_since(old):
            codes = [code for code in now.codes if code not in old.codes]
            causes = f" (new: {_named(codes)})" * bool(codes)
            yield GateFailure("baseline", model.path, target, ", ".join(losses) + causes)
        elif old.losses_since(now):
            notes.append(f"{model.path} on {target} is better than its baseline; {_ADVICE}.")
    if skipped := [target for target in saved if target not in model.targets]:
        notes.append(f"In the baseline, but not checked: {model.path} on {_named(skipped)}.")


def _named(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + f" and {more:,} more" * (more > 0)
