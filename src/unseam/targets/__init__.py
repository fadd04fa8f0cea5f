"""What each delegate accepts. Nothing here loads one."""

from unseam.targets.catalogue import TARGETS, all_rules, get_target
from unseam.targets.rule import Effect, Finding, Rule
from unseam.targets.target import Target

__all__ = ["TARGETS", "Effect", "Finding", "Rule", "Target", "all_rules", "get_target"]
