"""A rule joins its target by lying in the target's package."""

import subprocess
import sys

import pytest

from unseam.targets import TARGETS, all_rules
from unseam.targets.catalogue import distinct_names

RULE = """
from unseam.targets.rule import Example, rule

@rule("SIZE999", "new", on="TANH", example=Example("gpu", "", ""))
def new(op):
    yield "refused"
"""

# The folder is added to the package's path before its first line runs.
SCRIPT = """
import importlib.util, sys
from unseam.ir.text import parse
from unseam.targets import TARGETS

package, folder = sys.argv[1:]
spec = importlib.util.find_spec(f"unseam.targets.{package}")
spec.submodule_search_locations.append(folder)
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[spec.name])
(op,) = parse("TANH(f32[4])").graphs[0].ops
print(*(name for name, t in TARGETS.items() if "SIZE999" in [f.code for f in t.findings(op)]))
"""


@pytest.mark.parametrize(("package", "names"), [("gpu", "gpu"), ("ethos", "ethos-u55 ethos-u85")])
def test_a_new_file_is_enough(package, names, tmp_path):
    (tmp_path / "new_rule.py").write_text(RULE)
    command = [sys.executable, "-c", SCRIPT, package, tmp_path]
    assert subprocess.check_output(command, text=True).strip() == names


def test_each_rule_with_op_types_is_applied_once():
    checks = [check for name in distinct_names() for check in TARGETS[name].checks]
    own = [rule for rule in all_rules().values() if rule.own_types]
    assert own
    for rule in own:
        assert any(check.rule is rule for check in checks), rule.code
        for target in TARGETS.values():
            assert sum(check.rule is rule for check in target.checks) <= 1, rule.code
