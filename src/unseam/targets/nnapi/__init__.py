"""The NNAPI delegate at each Android API level (`Validate` in `nnapi_delegate.cc`).

This is what the delegate offers to NNAPI when no accelerator is named. A driver may refuse more,
and so may NNAPI itself, which limits most ops to rank 4.

`fix` writes attention as FULLY_CONNECTED ops whose weights are computed at run time. NNAPI allows
that, but a driver need not. It stores refused dynamic-range weights as floats, which can triple
a file.
"""

from unseam.targets.nnapi.table import checks
from unseam.targets.policies import keep_float16_if_whole
from unseam.targets.rule import own_checks
from unseam.targets.target import Target

_ANDROID = {27: "8.1", 28: "9", 29: "10", 30: "11", 31: "12 and later"}


def _target(name: str, level: int) -> Target:
    return Target(
        name=name,
        title=f"NNAPI on Android {_ANDROID[level]} (API level {level}); deprecated in Android 15",
        upstream="LiteRT f67457790",
        evidence="checked against the delegate's own test of each op",
        checks=[*checks(level), *own_checks(__name__)],
        max_partitions=3,
        on_cpu=False,
        is_delegate=True,
        choose=keep_float16_if_whole,
        note="Android 15 deprecates NNAPI. A phone's driver may refuse more than is shown here.",
    )


API_27, API_28, API_29, API_30, API_31 = (_target(f"nnapi-{level}", level) for level in _ANDROID)
NEWEST = _target("nnapi", max(_ANDROID))
