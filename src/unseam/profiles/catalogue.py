"""Finding a profile by its name or path."""

import os
from functools import cache
from pathlib import Path

from unseam.errors import UnseamError
from unseam.profiles.files import read_profile
from unseam.profiles.profile import Profile, family
from unseam.textfile.toml import nearest_hint, parse_toml, read_toml

# Each built-in profile, and the targets for which it is the default.
DEVICES = {
    "pixel-3": (),
    "pixel-4": ("gpu", "gpu-classic", "gpu-classic-gl", "hexagon", "nnapi", "xnnpack"),
    "pixel-5": (),
    "iphone-xs": ("coreml",),
    "snapdragon-8-gen-3": ("qualcomm",),
    "core-ultra": ("intel-npu",),
    "raspberry-pi-4-coral": ("edgetpu",),
    "cortex-m55-ethos-u55": ("ethos-u55",),
    "cortex-m85-ethos-u85": ("ethos-u85",),
}


def get_profile(device: str | os.PathLike[str]) -> Profile:
    """A built-in name wins over a file of that name, which `./NAME` reaches."""
    path = Path(device)
    if isinstance(device, str):
        name = "-".join(device.lower().replace("_", " ").split())
        if name in DEVICES:
            return _built_in(name)
        if path.name == device and not path.suffix and not os.path.lexists(path):
            raise UnseamError(f"there is no device {device!r}. {nearest_hint(name, DEVICES)}")
    return read_profile(read_toml(path), str(path))


@cache
def default_profile(target: str) -> Profile | None:
    names = (name for name, targets in DEVICES.items() if family(target) in targets)
    return next(map(_built_in, names), None)


@cache
def _built_in(name: str) -> Profile:
    path = Path(__file__).parent / "devices" / f"{name}.toml"
    return read_profile(parse_toml(path.read_text("utf-8"), str(path)), name)
