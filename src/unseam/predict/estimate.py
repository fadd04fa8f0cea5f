"""Will the delegate pay on a device? If it is split, which cap and which fix would help most?"""

from collections import Counter
from collections.abc import Callable, Container, Iterator
from functools import cache

from unseam.ir import Op
from unseam.optimise.fixable import Reach
from unseam.partition import Outcome, Plan, mirror
from unseam.partition.latency import Workload
from unseam.partition.on_chip import memory_use, on_chip_memory
from unseam.predict.result import CapReport, EstimateReport, GainReport, OnChipReport
from unseam.profiles import Accelerator, Profile
from unseam.targets import Finding
from unseam.targets.compiled import compiled_by

_WORTH_SAYING = 0.98  # a change must bring the time below this share of what it was
_CAPS = (1, 2, 3, 4, 6, 8, 12, 16, 32, 64)
_MOST_GROUPS = 8
_MOST_TENSORS_NAMED = 20

Judge = Callable[[Op], list[Finding]]


def estimate(
    workload: Workload,
    plan: Plan,
    profile: Profile,
    max_partitions: int | None,
    reach: Reach | None,
) -> EstimateReport | None:
    """None if the model does not load, or if a vendor's tool has made its work opaque."""
    model, target = workload.model, plan.target
    if plan.outcome is Outcome.FAILS or any(map(compiled_by, model.ops())):
        return None
    cpu = profile.cpu.milliseconds(
        workload.on_builtin_kernels if target.on_cpu else workload.on_cpu
    )
    latency, judge = workload.latency(plan, profile), cache(target.findings)

    def placed(cap: int | None, judge: Judge = judge) -> Plan:
        return mirror(model, target, cap, judge)

    def time(plan: Plan) -> float:
        return workload.latency(plan, profile).typical

    best_cap = best_fix = all_fixes = None
    if plan.outcome is not Outcome.WHOLE:
        goal = latency.typical * _WORTH_SAYING
        if not (target.on_cpu or target.tool):  # a vendor's compiler has no cap to set
            best_cap = _best_cap(placed, time, goal)
        if reach:
            fixed = Workload(reach.best.model).latency(reach.plan, profile).typical
            best_fix, all_fixes = _gains(
                plan,
                reach,
                lambda freed: time(placed(max_partitions, _without(judge, freed))),
                fixed,
                goal,
            )
    is_faster = latency.typical < cpu
    is_same = not cpu or _WORTH_SAYING * cpu <= latency.least <= latency.most <= cpu / _WORTH_SAYING
    chip = None if target.on_cpu or is_same else profile.accelerator(target.name)
    compile_ms = energy = None
    if chip and chip.compile_ms_per_op is not None:
        compile_ms = _rounded(chip.compile_ms_per_op * len(workload.delegated(plan)))
    if chip and chip.relative_power is not None:
        saved = latency.on_accelerator * (1 - chip.relative_power)
        energy = _rounded((latency.typical - saved) / cpu)
    return EstimateReport(
        profile.name,
        cpu_ms=_rounded(cpu),
        delegated_ms=_rounded(latency.typical),
        least_ms=_rounded(latency.least),
        most_ms=_rounded(latency.most),
        verdict="same" if is_same else "faster" if is_faster else "slower",
        holds=is_same or (latency.most < cpu if is_faster else latency.least >= cpu),
        compile_ms=compile_ms,
        relative_energy=energy,
        best_cap=best_cap,
        best_fix=best_fix,
        all_fixes=all_fixes,
        caveats=list(_caveats(workload)),
    )


def _best_cap(
    placed: Callable[[int], Plan], time: Callable[[Plan], float], goal: float
) -> CapReport | None:
    unlimited = placed(0)
    most = max(len(graph.partitions) for graph in unlimited.graphs.values())
    times = {cap: time(placed(cap)) for cap in _CAPS if cap < most} | {0: time(unlimited)}
    best = min(times, key=times.__getitem__)
    return CapReport(best, _rounded(times[best])) if times[best] < goal else None


def _gains(
    plan: Plan, reach: Reach, time: Callable[[Container[Op]], float], fixed: float, goal: float
) -> tuple[GainReport | None, GainReport | None]:
    """The group of refusals whose fix gains most, and the `fixed` model if that is better still.

    A group is the codes that one op is refused for, since that op needs them all cleared.
    """
    causes = dict[Op, frozenset[str]]()
    for op in (op for graph in plan.graphs.values() for op in graph.findings):
        refusals = [each for each in plan.target.findings(op) if each.effect.is_refusal]
        if refusals and all(reach.is_fixable(op, each) for each in refusals):
            causes[op] = frozenset(each.code for each in refusals)
    groups = [codes for codes, _ in Counter(causes.values()).most_common()]
    if not groups or fixed >= goal:
        return None, None
    everything = GainReport(sorted(frozenset().union(*groups)), len(causes), _rounded(fixed))
    if len(groups) == 1:
        return everything, None

    def gain(lifted: frozenset[str]) -> GainReport:
        freed = {op for op, codes in causes.items() if codes <= lifted}
        return GainReport(sorted(lifted), len(freed), _rounded(max(time(freed), fixed)))

    best = min(map(gain, groups[:_MOST_GROUPS]), key=lambda each: each.delegated_ms)
    if best.delegated_ms >= goal:
        return None, everything
    return best, everything if fixed < best.delegated_ms * _WORTH_SAYING else None


def _without(judge: Judge, freed: Container[Op]) -> Judge:
    return lambda op: [] if op in freed else judge(op)


def _caveats(workload: Workload) -> Iterator[str]:
    ops = [op for graph in workload.runs for op in graph.ops]
    if len(workload.model.entry_graphs) > 1:
        yield "it is for the first signature"
    if any(tensor.is_dynamic for op in ops for tensor in op.tensors):
        yield "dynamic dimensions have the sizes in the file"
    if workload.loops_of_unknown_length:
        yield "a loop of unknown length counts once"
    if any(op.type == "CUSTOM" for op in ops):
        yield "the work of custom ops is a guess"


def on_chip(plan: Plan, chip: Accelerator | None) -> OnChipReport | None:
    """None if the target states no memory, or if the ops that run there cannot be seen."""
    memory = on_chip_memory(plan.target, chip)
    if memory is None or plan.outcome in (Outcome.NONE, Outcome.FAILS):
        return None
    if any(compiled_by(op) for graph in plan.graphs.values() for op in graph.delegated):
        return None
    use = memory_use(plan, memory)
    return OnChipReport(
        *memory,
        weight_bytes=use.weights,
        peak_activation_bytes=use.peak_activations,
        off_chip_weight_bytes=use.off_chip_weights,
        spilled_activation_bytes=sum(tensor.nbytes for tensor in use.spilled),
        largest_spilled=[tensor.name for tensor in use.spilled[:_MOST_TENSORS_NAMED]],
        traffic_bytes=use.traffic,
        estimated_ms=_rounded(chip.off_chip_ms(use.traffic)) if chip else None,
    )


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")
