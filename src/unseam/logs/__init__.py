"""What a device's log says: logcat, Xcode, `benchmark_model` and the vendors' compilers.

for run in read_log(path):
    for time in op_times(model, run.profile).times:
        print(time.kind, time.ops, time.ms)
"""

from unseam.logs.parser import parse_log, read_log
from unseam.logs.records import Delegation, ProfileRow, Refusal, Run
from unseam.logs.times import OpTime, OpTimes, op_times

__all__ = [
    "Delegation",
    "OpTime",
    "OpTimes",
    "ProfileRow",
    "Refusal",
    "Run",
    "op_times",
    "parse_log",
    "read_log",
]
