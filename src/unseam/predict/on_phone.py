"""Asking a target's delegate on a phone."""

from unseam.execute.android import Phone
from unseam.ir import Model
from unseam.partition import Outcome, Plan
from unseam.partition.summary import op_refs
from unseam.predict.device_log import log_report
from unseam.predict.result import LiveReport
from unseam.profiles.profile import family

_SECONDS = 10
_A_FEW_CALLS = {"num_runs": 5, "min_secs": 0, "max_secs": _SECONDS, "warmup_min_secs": 0}


def ask_phone(phone: Phone, model: Model, plan: Plan) -> LiveReport:
    delegate = family(plan.target.name)
    if cause := phone.lacks(delegate):
        return LiveReport(None, unavailable=cause)
    trial = phone.run(model, delegate, _A_FEW_CALLS, 2 * _SECONDS)
    if trial.failure:
        surprise = [f"predicted the outcome {plan.outcome}, but it fails: {trial.failure}"]
        found = tuple(surprise * (plan.outcome is not Outcome.FAILS))
        return LiveReport(Outcome.FAILS.value, phone.name, trial.failure, found)
    logged = log_report([trial.run], model, [plan], op_refs(model)).delegations
    own = [each for each in logged if each.target and each.outcome]
    if not own:
        unsaid = f"it ran on {phone.name}, but the tool did not say what {delegate} took of it"
        return LiveReport(None, unavailable=unsaid)
    outcomes = {each.outcome for each in own}  # one for each subgraph
    return LiveReport(
        own[0].outcome if len(outcomes) == 1 else Outcome.PARTIAL.value,
        phone.name,
        disagreements=tuple(line for each in own for line in each.disagreements),
        refusals=tuple(refusal for each in own for refusal in each.refusals),
        inference_ms=trial.figures.mean_ms if trial.figures else None,
    )
