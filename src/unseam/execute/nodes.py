"""What a delegate took, read from LiteRT's Interpreter."""

from typing import Any


def running_nodes(session: Any) -> tuple[int, list[int]]:
    """Delegate nodes, and the original ops that remain, among those that the outputs need.

    The interpreter keeps the nodes that a delegate replaced and appends the delegate's own, so the
    last node to write a tensor is the one that runs.
    """
    writers = {int(t): node for node in session._get_ops_details() for t in node["outputs"]}
    pending, running = [int(d["index"]) for d in session.get_output_details()], {}
    while pending:
        node = writers.get(pending.pop())
        if node and node["index"] not in running:
            running[node["index"]] = node["op_name"]
            pending += map(int, node["inputs"])
    left = sorted(index for index, name in running.items() if name != "DELEGATE")
    return len(running) - len(left), left
