"""Estimated speed and on-chip memory, for a terminal."""

from collections.abc import Iterator, Mapping

from click import style

from unseam.execute.vendors import ToolCost
from unseam.predict.result import EstimateReport, GainReport, OnChipReport
from unseam.report.wording import counted, printable, size, some, two_digits


def estimate_lines(estimate: EstimateReport | None, name: str) -> Iterator[str]:
    if estimate is None:
        return
    lead, cpu = f"Estimated for {printable(estimate.device)}:", two_digits(estimate.cpu_ms)
    if estimate.verdict == "same":
        yield f"{lead} {cpu} ms, with or without {name}."
    else:
        least, most = two_digits(estimate.least_ms), two_digits(estimate.most_ms)
        span = least if least == most else f"{least} to {most}"
        baseline = "without it" if name == "xnnpack" else "on the CPU alone"
        yield f"{lead} {span} ms with {name}, {cpu} ms {baseline}."
        yield f"  {_verdict(estimate, has_range=least != most)}"
    if costs := list(_other_costs(estimate)):
        yield f"  It takes about {', and '.join(costs)}."
    if cap := estimate.best_cap:
        limit = cap.max_partitions
        words = f"A cap of {counted(limit, 'partition')}" if limit else "No cap on partitions"
        yield f"  {words} would be best: {_outlook(cap.delegated_ms, estimate)}."
    if estimate.best_fix:
        yield f"  The fix that gains most is for {_gain(estimate.best_fix, estimate)}."
    if estimate.all_fixes:
        yield f"  All fixes together, for {_gain(estimate.all_fixes, estimate)}."
    if estimate.caveats:
        yield f"  In this estimate, {'; '.join(estimate.caveats)}."


def _verdict(estimate: EstimateReport, has_range: bool) -> str:
    is_slower = estimate.verdict == "slower"
    times = sorted((estimate.cpu_ms, estimate.delegated_ms))
    factor = f"about {two_digits(times[1] / times[0])}x" if times[0] else "much"
    if not estimate.holds:
        other = "faster" if is_slower else "slower"
        likely = f"probably {'SLOWER' if is_slower else 'faster'} ({factor})"
        return f"Too close to call: {likely}, but {other} at one end of the range."
    across = ", and that holds across the range" * has_range
    if is_slower:
        return style(f"The delegate makes the model {factor} SLOWER{across}.", fg="red")
    return f"It pays: {factor} faster{across}."


def _other_costs(estimate: EstimateReport) -> Iterator[str]:
    if estimate.relative_energy is not None:
        yield f"{two_digits(estimate.relative_energy)}x the energy"
    if estimate.compile_ms:
        yield f"{two_digits(estimate.compile_ms)} ms to compile at start-up"


def _gain(gain: GainReport, estimate: EstimateReport) -> str:
    causes = f"{some(gain.codes, 4)} ({counted(gain.ops, 'op')})"
    return f"{causes}: {_outlook(gain.delegated_ms, estimate)}"


def _outlook(milliseconds: float, estimate: EstimateReport) -> str:
    still = ", still no faster than the CPU alone" * (milliseconds >= estimate.cpu_ms)
    return f"a call would take about {two_digits(milliseconds)} ms{still}"


def on_chip_lines(memory: OnChipReport | None) -> Iterator[str]:
    if memory is None:
        return
    weights, peak = size(memory.weight_bytes), size(memory.peak_activation_bytes)
    yield (
        f"On-chip memory holds {size(memory.limit_bytes)} of {memory.holds}. The delegated ops"
        f" have {weights} of weights, and {peak} of activations at their peak."
    )
    if memory.spilled_activation_bytes:
        spilled, largest = memory.spilled_activation_bytes, memory.largest_spilled[0]
        yield f"  {size(spilled)} of activations spill; the largest is {printable(largest, 80)}."
    elif memory.holds == "weights" and memory.off_chip_weight_bytes:
        yield f"  {size(memory.off_chip_weight_bytes)} of weights spill."
    else:
        yield f"  The {memory.holds} fit."
    if memory.traffic_bytes:
        what = ", the weights included" * (memory.holds == "activations")
        time = f", about {two_digits(memory.estimated_ms)} ms" if memory.estimated_ms else ""
        traffic = f"{size(memory.traffic_bytes)} a call{time}"
        yield f"  Traffic off the chip{what}: {traffic} (estimated)."


def tool_cost_lines(costs: Mapping[str, ToolCost | None]) -> Iterator[str]:
    known = {when: cost for when, cost in costs.items() if cost}
    for system in dict.fromkeys(cost.system for cost in known.values()):
        yield f"Vela's own estimate, for {printable(system)}:"
    for when, cost in known.items():
        left = f", without {counted(cost.cpu_ops, 'op')} on the CPU" * bool(cost.cpu_ops)
        time = f"{cost.cycles:,} cycles ({two_digits(cost.ms)} ms){left}"
        memory = f"{size(cost.sram_bytes)} of SRAM, {size(cost.other_memory_bytes)} elsewhere"
        yield f"  {when:<{max(map(len, known))}}  {time}; {memory}"
