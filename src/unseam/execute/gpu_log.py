"""Reading the GPU accelerator's log, the only place where it says what it took."""

import re

from unseam.execute.protocol import COMPILED_MARK, GpuSplit, Observation

SOFTWARE_MARK = " (software)"

_SPLIT = re.compile(
    r"not supported by GPU delegate:\n(.*?)\n(\d+|No) operations will run on the GPU\D+(\d+)", re.S
)
_ADAPTER = re.compile(r"Selected adapter: (.*?)(?:, arch=.*?)?(adapterType=.*)?$", re.M)
_DRIVER = re.compile(r"Selected adapter: .*, vendor=(.*?), backend=([^,\n]*)")
_KERNEL = re.compile(r"Initializing \S+ API from graph")
_ERROR = re.compile(r"^(?:ERROR: |F\d{4} .*?\] )(?!Following operations|\[)(.+)", re.M)


def adapter(log: str) -> str | None:
    match = _ADAPTER.search(log)
    if match is None:
        return None
    return match[1] + (SOFTWARE_MARK if "Software" in (match[2] or "") else "")


def driver(log: str) -> str:
    """The vendor and the API, such as `mesa Vulkan`. LiteRT does not give the driver's version."""
    match = _DRIVER.search(log)
    return " ".join(match.groups()).strip() if match else ""


def observe(log: str, failure: str | None) -> Observation:
    splits = [
        GpuSplit(reasons.splitlines(), 0 if on_gpu == "No" else int(on_gpu), int(on_cpu))
        for reasons, on_gpu, on_cpu in _SPLIT.findall(log)
    ]
    if COMPILED_MARK not in log:
        causes = _ERROR.findall(log)[:1] + (failure or "").strip().splitlines()[-1:]
        return Observation("fails", "; ".join(cause.strip("└ ") for cause in causes), splits)
    if not _KERNEL.search(log):
        return Observation("none", splits=splits)
    return Observation("partial" if splits else "whole", splits=splits)
