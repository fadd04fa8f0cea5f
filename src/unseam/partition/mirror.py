"""What LiteRT would do with a model and a delegate, worked out without either."""

from collections.abc import Callable, Container

from unseam.ir import Graph, Model, Op
from unseam.ir.graph import ordering_constraints
from unseam.ir.schedule import runs, schedule
from unseam.ir.undelegated import is_undelegated
from unseam.partition.plan import GraphPlan, Plan
from unseam.targets import Finding, Target
from unseam.targets.compiled import foreign, rival_plugin
from unseam.targets.target import Choice


def mirror(
    model: Model,
    target: Target,
    max_partitions: int | None = None,
    judge: Callable[[Op], list[Finding]] | None = None,
) -> Plan:
    """Place every op that can run. `max_partitions` overrides the target's cap; 0 lifts it.

    `judge` stands in for the target's rules, to ask what other findings would lead to.
    """
    cap = target.max_partitions if max_partitions is None else max_partitions or None
    plans: dict[Graph, GraphPlan] = {}
    pending = model.entry_graphs
    for graph in pending:
        if graph not in plans:
            plan = plans[graph] = _place(model, graph, target, cap, judge or target.findings)
            # A composite that the delegate takes as one op never runs its decomposition.
            called = (g for op in graph.ops if op not in plan.delegated for g in op.subgraphs)
            pending += [g for g in called if not (target.is_delegate and is_undelegated(g))]
    return Plan(target, {graph: plans[graph] for graph in model.graphs if graph in plans})


def _place(
    model: Model,
    graph: Graph,
    target: Target,
    cap: int | None,
    judge: Callable[[Op], list[Finding]],
) -> GraphPlan:
    ops, constraints = graph.ops, ordering_constraints(graph, model.control_edges)
    findings = {op: found for op in ops if (found := judge(op))}
    own = set(filter(target.has_compiled, ops)) if target.compiled else set()
    if rival := rival_plugin(model, target.compiled):
        findings |= {op: foreign(rival) for op in own}
    refused = {
        op for op, found in findings.items() if any(finding.effect.is_refusal for finding in found)
    }

    def turns(chosen: Container[Op]) -> list[list[Op]]:
        return runs(ops, chosen) if target.in_file_order else schedule(ops, chosen, constraints)

    def split(chosen: Container[Op]) -> list[list[Op]]:
        return [turn for turn in turns(chosen) if turn[0] in chosen]

    # The tool has chosen already: what it left beside its own ops runs on the CPU.
    delegated = own - refused if own else target.choose(Choice(ops, set(ops) - refused, split, cap))
    if len(delegated) < len(ops):
        findings = target.as_placed(ops, findings, delegated)
    return GraphPlan(graph, turns(delegated), delegated, findings)
