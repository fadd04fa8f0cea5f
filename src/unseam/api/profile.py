import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from unseam.arguments.progress import Progress
from unseam.arguments.sources import ModelSource, StrPath, check_destination, load
from unseam.calibrate.from_log import fit_to_log
from unseam.calibrate.measure import measure
from unseam.errors import UnseamError
from unseam.execute import LiteRT
from unseam.profiles import get_profile
from unseam.profiles.files import profile_text
from unseam.tflite import atomic_write


@dataclass(frozen=True)
class ProfileResult:
    path: str
    title: str
    timings: Annotated[int, "that the figures were fitted to"]
    median_error: Annotated[float, "of the profile on those same timings, as a share of each"]
    notes: list[str]


def profile(
    output: StrPath,
    *,
    model: ModelSource | None = None,
    log: StrPath | None = None,
    device: StrPath | None = None,
    progress: Progress | None = None,
) -> ProfileResult:
    """Measure this machine, and write a profile that `check` takes as its `device`.

    With `model` and `log`, fit the profile to that model's times on another device instead. The
    figures that the log says nothing of are then those of `device`.
    """
    if (model is None) != (log is None):
        raise UnseamError("--model and --log go together: a model, and its log from a device.")
    if model is None or log is None:
        if device is not None:
            raise UnseamError("--device is for fitting a log; give --model and --log too.")
        check_destination(Path(output), [])
        with LiteRT() as litert:
            fitted = measure(litert, progress)
    else:
        loaded = load(model)
        check_destination(Path(output), [loaded.path, Path(log)])
        fitted = fit_to_log(loaded, Path(log), None if device is None else get_profile(device))
    with atomic_write(Path(output)) as file:
        file.write(profile_text(fitted.profile).encode())
    error = round(statistics.median(fitted.errors), 3)
    return ProfileResult(str(output), fitted.profile.title, len(fitted.errors), error, fitted.notes)
