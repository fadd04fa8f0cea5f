"""The process that libFuzzer runs in. Arguments: a reader, its folder, and libFuzzer's flags.

An exception does not end the search: the first input for each place of failure is kept.
"""

import sys
import traceback
from pathlib import Path
from random import Random

import atheris

import unseam

# No input reaches these, and instrumenting them would double the time that it takes to start.
_UNWATCHED: tuple[str, ...] = ("execute", "optimise", "plan", "rewrites")
# Atheris leaks each NumPy scalar that watched code compares, and the packer compares millions.
_UNWATCHED += ("memory",)


def _unwatched_modules() -> list[str]:
    root = Path(unseam.__file__).parent
    files = (file for folder in _UNWATCHED for file in (root / folder).rglob("*.py"))
    return [".".join(file.relative_to(root.parent).with_suffix("").parts) for file in files]


def main(name: str, folder: Path, flags: list[str]) -> None:
    with atheris.instrument_imports(include=["unseam"], exclude=_unwatched_modules()):
        from fuzz.readers import READERS, accepts, damaged

        reader, scratch = READERS[name], folder / "scratch"
        seeds = reader.seeds()
        for seed in seeds[:: max(len(seeds) // 20, 1)]:  # what a reader imports late is watched too
            accepts(reader, seed, scratch)
    for number, seed in enumerate(seeds):
        (folder / "corpus" / f"seed-{number}").write_bytes(seed)

    def try_one(data: bytes) -> None:
        try:
            accepts(reader, data, scratch)
        except Exception as error:
            _keep(error, data, folder / "findings")

    def mutate(data: bytes, most_bytes: int, seed: int) -> bytes:
        rng = Random(seed)
        if rng.random() < 0.3:
            return bytes(atheris.Mutate(data, most_bytes))
        return damaged(reader, data, rng)[:most_bytes]

    atheris.Setup([sys.argv[0], *flags, str(folder / "corpus")], try_one, custom_mutator=mutate)
    atheris.Fuzz()


def _keep(error: Exception, data: bytes, findings: Path) -> None:
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if "unseam" in Path(frame.filename).parts] or frames
    path = findings / f"{type(error).__name__}-{Path(ours[-1].filename).stem}-{ours[-1].lineno}"
    if not path.exists():
        path.write_bytes(data)
        lines = "".join(traceback.format_exception(error))
        path.with_suffix(".txt").write_text(lines, "utf-8", "backslashreplace")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3:])
