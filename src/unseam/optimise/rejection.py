"""What to do about a result that failed verification."""

from pathlib import Path

from unseam.optimise.result import OptInHint
from unseam.optimise.verifier import Verified


def next_step(verified: Verified, hints: list[OptInHint], rejected: Path) -> str:
    trial = next(iter(verified.findings.failed), None)
    loading = [h for h in hints if all(each.outcome != "fails" for each in h.reaches.values())]
    if trial is None:
        step = "do not ship it."
    elif trial.verdict is None and loading:
        step = f"fix the model again with --allow {','.join(loading[0].allow)}."
    elif trial.verdict is None:
        step = "run the model without this delegate; `unseam check --live` may say what it refuses."
    elif trial.engine == "gpu16":
        step = (
            "force float32 in the app and give --precision float32; or give real inputs with"
            " --samples, if the drawn ones are unlike them."
        )
    else:
        step = f"look for the op at fault with `unseam verify --on {trial.engine}` on that file."
    return f"The rejected result is in {rejected}. Next: {step}"
