"""Fuzz readers with atheris, which `pip install ".[fuzz]"` installs.

FOLDER/READER keeps the corpus, which the next run goes on from, libFuzzer's log, and the findings:
inputs that raised, hung or passed the memory cap. A run first tries earlier findings again, and
keeps those that still fail. The exit status is 1 if there are any.
"""

import argparse
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from fuzz.readers import READERS

_LONGEST_INPUT = 32_000


def main() -> int:
    parser = argparse.ArgumentParser("python -m fuzz", description=__doc__)
    parser.add_argument("readers", nargs="+", choices=[*READERS, "all"])
    parser.add_argument("--seconds", type=int, default=60, help="for each reader")
    parser.add_argument("--folder", type=Path, default=Path("build/fuzz"))
    parser.add_argument("--memory-mb", type=int, default=1024)
    parser.add_argument("--input-seconds", type=int, default=10, help="longer counts as a hang")
    arguments = parser.parse_args()
    if not find_spec("atheris"):
        parser.error('atheris is not installed; run pip install ".[fuzz]"')
    names = READERS if "all" in arguments.readers else arguments.readers
    clean = [_fuzz(name, arguments) for name in names]
    return 0 if all(clean) else 1


def _fuzz(name: str, arguments: argparse.Namespace) -> bool:
    folder = arguments.folder.absolute() / name
    for part in ("corpus", "findings", "scratch"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for path in _findings(folder):
        path.with_suffix(".txt").unlink(missing_ok=True)
        path.replace(folder / "corpus" / path.name)
    command = [sys.executable, "-m", "fuzz.engine", name, str(folder)]
    command += [
        f"-max_total_time={arguments.seconds}",
        f"-rss_limit_mb={arguments.memory_mb}",
        f"-timeout={arguments.input_seconds}",
        f"-max_len={_LONGEST_INPUT}",
        f"-artifact_prefix={folder / 'findings'}/",
        f"-report_slow_units={arguments.input_seconds}",
        "-print_final_stats=1",
    ]
    log_path = folder / "log.txt"
    with log_path.open("wb") as log:
        status = subprocess.run(command, stdout=log, stderr=log).returncode
    said, findings = log_path.read_text(errors="replace"), _findings(folder)
    runs, edges, peak = (
        int(["0", *re.findall(rf"{label}: +(\d+)", said)][-1])
        for label in ("number_of_executed_units", " cov", "peak_rss_mb")
    )
    print(f"{name}: {runs:,} runs, {edges:,} edges covered, {peak} MB, {len(findings)} findings")
    for path in findings:
        print(f"  {path}")
    if status:
        print(f"  the search ended early; see {log_path}")
    sys.stdout.flush()
    return not (status or findings)


def _findings(folder: Path) -> list[Path]:
    return sorted(path for path in (folder / "findings").iterdir() if path.suffix != ".txt")


if __name__ == "__main__":
    sys.exit(main())
