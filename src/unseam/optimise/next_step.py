"""The one thing that the user should do after `fix`."""

from unseam.optimise.hints import flags_for
from unseam.optimise.merit import is_split
from unseam.optimise.result import OptInHint
from unseam.optimise.verifier import Verified
from unseam.partition.quantisation_need import unusable_quantisation


def next_step(verified: Verified, hints: list[OptInHint]) -> str:
    """`hints` has the one that reaches furthest last."""
    if verified.out_of_time:
        return "fix the model again with a longer --time-limit."
    if not verified.verification.passed:
        return _after_rejection(verified, hints)
    best = verified.candidate
    if best.growth_needed:
        return best.growth_needed.advice
    if unusable := next(filter(None, map(unusable_quantisation, best.plans)), None):
        return unusable
    if hints:
        return f"if the app allows it, fix the model again with {flags_for(hints[-1])}."
    if flex := dict.fromkeys(op.label for op in best.model.ops() if op.is_flex):
        return f"keep the Flex delegate in the app, for {', '.join(flex)}."
    if best.kept_split and not best.healed:
        return "keep it split, which is estimated to be faster; --require-whole makes it whole."
    measured = {each.engine for each in verified.verification.measurements}
    if any(plan.target.engine == "gpu" for plan in best.plans) and "gpu" not in measured:
        return "test it with `unseam verify --on gpu`, on a machine with a GPU driver."
    if any(map(is_split, best.plans)):
        return "time it on the device, with and without the delegate."
    return "time it on the device."


def _after_rejection(verified: Verified, hints: list[OptInHint]) -> str:
    trial = next(iter(verified.findings.failed), None)
    loading = [h for h in hints if all(each.outcome != "fails" for each in h.reaches.values())]
    if growth := verified.candidate.growth_needed:
        return growth.advice
    if trial is None and _only_float16_spoils_the_text(verified):
        return "force float32 in the app and give --precision float32."
    if trial is None:
        return "do not ship it."
    if trial.verdict is None and loading:
        return f"fix the model again with {flags_for(loading[-1])}."
    if trial.verdict is None:
        return "run the model without this delegate; `unseam check --live` may say what it refuses."
    if trial.engine == "gpu16":
        return (
            "force float32 in the app and give --precision float32; or give real inputs with"
            " --samples, if the drawn ones are unlike them."
        )
    return (
        f"look for the op at fault with `unseam verify --on {trial.engine}` on the rejected file."
    )


def _only_float16_spoils_the_text(verified: Verified) -> bool:
    failed = [each for each in verified.findings.generated if not each.passed]
    return bool(failed) and all(e.precision == "float16" and e.why_not_run is None for e in failed)
