"""Whether a change is neutral: `fix`'s bytes and `check`'s JSON over many models, at two commits.

    python scripts/replay.py OLD [NEW] [--models FOLDER]... [-t TARGET]...

NEW defaults to the working tree. The models default to those of the corpus that UNSEAM_CORPUS
names. A commit's record is kept in the cache folder, so it is made once. Exits 1 on a difference.
"""

import hashlib
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import click
import platformdirs

ROOT = Path(__file__).parents[1]
CORPUS = Path(os.environ.get("UNSEAM_CORPUS", ROOT.parent / "shared/corpus"))

# It runs under each commit's own source, so it uses nothing but the public commands.
RECORD = """
import hashlib, json, pathlib, sys
from click.testing import CliRunner
from unseam.cli import main

paths, targets = json.load(sys.stdin)
fixed, record = pathlib.Path("fixed.tflite"), {}
for path in paths:
    checked = CliRunner().invoke(main, ["check", path, "-t", "all", "--format", "json"])
    record[f"check {path}"] = hashlib.sha256(checked.stdout_bytes).hexdigest()
    for target in targets:
        fixed.unlink(missing_ok=True)
        flags = ["-t", target, "-o", str(fixed), "--verify", "none"]
        done = CliRunner().invoke(main, ["fix", path, *flags], catch_exceptions=False)
        written = hashlib.sha256(fixed.read_bytes()).hexdigest() if fixed.exists() else None
        record[f"fix -t {target} {path}"] = f"{done.exit_code} {written}"
json.dump(record, sys.stdout)
"""


def git(*arguments: str) -> bytes:
    return subprocess.run(["git", *arguments], cwd=ROOT, check=True, capture_output=True).stdout


def record(source: Path, job: str) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        environment = os.environ | {"PYTHONPATH": str(source)}
        command = [sys.executable, "-c", RECORD]
        return subprocess.check_output(command, input=job, text=True, cwd=scratch, env=environment)


def record_of(commit: str | None, job: str) -> dict[str, str]:
    if commit is None:
        return dict(json.loads(record(ROOT / "src", job)))
    key = hashlib.sha256(git("rev-parse", f"{commit}:src") + job.encode()).hexdigest()
    kept = platformdirs.user_cache_path("unseam-replay", ensure_exists=True) / f"{key}.json"
    if not kept.exists():
        with tempfile.TemporaryDirectory() as tree:
            with tarfile.open(fileobj=io.BytesIO(git("archive", commit, "src"))) as archive:
                archive.extractall(tree, filter="data")
            kept.write_text(record(Path(tree) / "src", job))
    return dict(json.loads(kept.read_text()))


@click.command(help=__doc__)
@click.argument("old")
@click.argument("new", required=False)
@click.option("--models", "folders", multiple=True, type=click.Path(exists=True, path_type=Path))
@click.option("-t", "--target", "targets", multiple=True, default=["gpu", "xnnpack"])
def main(old: str, new: str | None, folders: tuple[Path, ...], targets: tuple[str, ...]) -> None:
    searched = folders or [CORPUS / name for name in ("models", "real", "cases", "flex")]
    paths = sorted(str(path.resolve()) for folder in searched for path in folder.glob("*.tflite"))
    if not paths:
        raise click.UsageError("found no models; give --models FOLDER.")
    before, after = (record_of(commit, json.dumps([paths, targets])) for commit in (old, new))
    differing = [what for what in before if before[what] != after[what]]
    click.echo("\n".join([*differing, f"{len(differing)} of {len(before)} results differ."]))
    raise SystemExit(bool(differing))


if __name__ == "__main__":
    main()
