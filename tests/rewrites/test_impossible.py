"""Every op that a target lacks has a rewrite, or a stated reason for having none."""

from unseam.ir import opset
from unseam.rewrites import all_rewrites
from unseam.rewrites.impossible import why_no_rewrite
from unseam.targets import TARGETS

LACKED = {
    op_type
    for target in TARGETS.values()
    for op_type in opset.BUILTINS - {"CUSTOM"}
    for check in target.checks_for(op_type)
    if check.rule.code == "OP001" and op_type not in check.limits["supported"]
}
REWRITTEN = {
    op_type
    for rewrite in all_rewrites()
    if rewrite.names("OP001")
    for op_type in rewrite.op_types or ()
}


def test_each_lacking_op_has_a_rewrite_or_a_reason():
    assert sorted(LACKED - REWRITTEN - why_no_rewrite().keys()) == []


def test_no_reason_is_stale():
    assert sorted(why_no_rewrite().keys() - (LACKED - REWRITTEN)) == []
