"""Measuring this machine."""

import platform
from dataclasses import replace

from unseam.arguments.progress import Progress
from unseam.calibrate.fitted import Fitted
from unseam.compare.inputs import draw_inputs
from unseam.errors import UnseamError
from unseam.execute import LiteRT
from unseam.ir import Model
from unseam.ir.text import parse
from unseam.partition import Outcome, mirror
from unseam.partition.latency import Workload
from unseam.profiles import Accelerator, Processor, Profile
from unseam.profiles.fit import Timing
from unseam.profiles.probes import probes
from unseam.profiles.work import REFERENCE_BYTES, REFERENCE_MACS
from unseam.targets import TARGETS

SECONDS_EACH = 0.4
_ROUNDS = 4
_REFERENCE = Processor(
    float_gmacs=REFERENCE_MACS, int8_gmacs=REFERENCE_MACS, memory_gbps=REFERENCE_BYTES
)
_TYPICAL_GPU = Accelerator(
    targets=("gpu",), float_gmacs=250, int8_gmacs=250, memory_gbps=25, dispatch_us=5
)


def measure(litert: LiteRT, progress: Progress | None = None) -> Fitted:
    models = list(probes())
    fitted = Fitted(Profile("", f"{platform.system()} on {platform.machine()}", _REFERENCE))
    times = cpu_milliseconds(litert, models, progress)
    timings = [Timing(Workload(m).on_cpu, ms) for m, ms in zip(models, times, strict=True)]
    fitted.fit_cpu(timings, f"fitted to {len(models)} networks, measured on one thread")
    if litert.gpu_is_real:
        _measure_gpu(litert, models, fitted, progress)
    else:
        cause = "its driver is software" if litert.gpu else "the accelerator does not run here"
        fitted.notes.append(f"The GPU was not measured: {cause}.")
    return fitted


def cpu_milliseconds(
    litert: LiteRT, models: list[Model], progress: Progress | None = None
) -> list[float]:
    """The least of each, without the cost of a call from Python."""
    models = [parse("RELU(f32[1])"), *models]
    samples, rounds = [draw_inputs(model.graphs[0], 1) for model in models], []
    for done in range(_ROUNDS):
        if progress:
            progress("Timing the CPU", done, _ROUNDS)
        if (times := litert.least_cpu_seconds(models, samples, SECONDS_EACH / _ROUNDS)) is None:
            raise UnseamError("cannot measure this machine: LiteRT failed to run a network.")
        rounds.append(times)
    call, *least = map(min, zip(*rounds, strict=True))
    return [max(seconds - call, seconds / 10) * 1e3 for seconds in least]


def _measure_gpu(
    litert: LiteRT, models: list[Model], fitted: Fitted, progress: Progress | None
) -> None:
    calls = []
    for done, model in enumerate(models):
        if progress:
            progress("Timing the GPU", done, len(models))
        plan, sample = mirror(model, TARGETS["gpu"]), draw_inputs(model.graphs[0], 1)
        if plan.outcome is Outcome.WHOLE and (
            seconds := litert.time([model], [sample], "gpu", SECONDS_EACH / 2)
        ):
            calls.append((Workload(model), plan, seconds[0] * 1e3))
    if not calls:
        fitted.notes.append("The GPU was not measured: it ran none of the networks.")
        return
    title = f"{fitted.profile.title}, with {litert.gpu}"
    fitted.profile = replace(fitted.profile, title=title, accelerators=(_TYPICAL_GPU,))
    fitted.fit_accelerator("gpu", calls, f"fitted to {len(calls)} networks, measured in float32")
