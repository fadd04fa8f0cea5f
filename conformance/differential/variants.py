"""Variants of the examples of rewrites and rules: other sizes and constants, and ops ahead."""

import ast
import re
import textwrap
from functools import cache

from conformance.cases.sketch import F32, Value
from conformance.differential.net import Net, element_of
from unseam.ir import Graph, opset
from unseam.ir.shapes import CannotInfer, output_shapes
from unseam.ir.text import parse
from unseam.rewrites import all_rewrites
from unseam.targets import all_rules

_SIZES = (1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 33, 70)
_AHEAD = ("RELU({})", "TANH({})", "NEG({})", "MUL({}, 0.3)", "ADD({}, 1.0)", "ROUND({})", "EXP({})")


@cache
def _examples() -> list[str]:
    """Without those whose ops only a delegate runs, or whose inputs are no mere values."""
    texts = [e.graph for r in all_rewrites() if not r.opt_in for e in r.examples]
    for rule in all_rules().values():
        if rule.example.target in ("gpu", "xnnpack") and rule.code.startswith(("HA", "LOAD")):
            texts += rule.example[1:3]
    cleaned = (textwrap.dedent(text).strip() for text in texts)
    return [text for text in dict.fromkeys(cleaned) if "CUSTOM" not in text and len(text) < 2000]


def variant(n: Net) -> Value:
    """Writes one, and gives its first output. Raises `ValueError` if its shapes no longer fit."""
    text = n.pick(*_examples())
    for change in (_other_size, _other_size, _other_batch, _other_constant):
        text = change(n, text) if n.chance(0.4) else text
    naming = _Naming(n)
    for statement in ast.parse(text).body:
        naming.add(statement)
    try:
        graph = parse("\n".join(naming.lines)).graphs[0]
    except TypeError:
        raise ValueError("an op has another number of results") from None
    _require_true_shapes(graph)
    n.lines += [line for line in naming.lines if not line.startswith("return")]
    values = {
        y: Value(y.name, element_of(y), y.signature or y.shape)
        for y in [y for op in graph.ops for y in op.outputs]
    }
    n.made += values.values()
    n.kept += [values[y] for y in graph.outputs[1:] if y in values and y is not graph.outputs[0]]
    if graph.outputs[0] not in values:
        raise ValueError("the output is not computed")
    return values[graph.outputs[0]]


def _other_size(n: Net, text: str) -> str:
    shapes = " ".join(re.findall(r"\w\[([\d, ]+)\]", text))
    old = n.pick(*sorted(set(re.findall(r"\d+", shapes)) - {"0", "1"}))
    return re.sub(rf"(?<![\w.-]){old}(?![\w.])", str(n.pick(*_SIZES)), text)


def _other_batch(n: Net, text: str) -> str:
    if "VAR_HANDLE" in text:  # whose first value would keep its shape
        return text
    return re.sub(r"(?<!const\()\b([fiu]\d+|bool)\[1,", rf"\1[{n.pick(2, 3)},", text)


def _other_constant(n: Net, text: str) -> str:
    """Nearly the same, which a pattern must not take for the same, or quite another."""
    found = list(re.finditer(r"(?<=, )-?\d+(\.\d+|e-?\d+)(?=\))", text))
    if not found or "COMPOSITE" in text:  # whose attributes repeat its constants
        return text
    old = n.pick(*found)
    new = float(old[0]) * n.pick(1.001, 0.99, -1, 2, 0.1, 30)
    literal = str(float(f"{new:.7g}")).replace("inf", "1e999")
    return text[: old.start()] + literal + text[old.end() :]


class _Naming(ast.NodeTransformer):
    """Gives each op a line and a name, so that its result can be an output too."""

    def __init__(self, n: Net) -> None:
        self.n, self.lines = n, list[str]()

    def add(self, statement: ast.stmt) -> None:
        match statement:
            case ast.FunctionDef():
                pass
            case ast.Expr(value):
                self.visit(value)
                return
            case ast.Assign(_, ast.Call() as call) | ast.AnnAssign(_, _, ast.Call() as call):
                call.args = call.args if not _is_op(call) else list(map(self.visit, call.args))
            case _:
                self.generic_visit(statement)
        self.lines.append(ast.unparse(statement))

    def visit_Call(self, node: ast.Call) -> ast.expr:
        if not _is_op(node):
            return node
        node.args = list(map(self.visit, node.args))
        name = f"e{len(self.lines)}"
        self.lines.append(f"{name} = {ast.unparse(node)}")
        return ast.Name(name)

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        text = ast.unparse(node)
        if text.startswith(F32.name) and "-1" not in text and self.n.chance(0.3):
            statement = ast.parse(self.n.pick(*_AHEAD).format(text), mode="eval")
            name = f"e{len(self.lines)}"
            self.lines.append(f"{name} = {ast.unparse(statement)}")
            return ast.Name(name)
        return node


def _is_op(call: ast.Call) -> bool:
    return isinstance(call.func, ast.Name) and call.func.id in opset.BUILTINS


def _require_true_shapes(graph: Graph) -> None:
    """A file that declares other shapes than its ops give is damaged, which is another subject."""
    for op in graph.ops:
        if not all(y.name.isidentifier() and y.name[0] != "t" for y in op.outputs):
            raise ValueError("a result has no name")
        if any(size < 1 for y in op.outputs for size in y.shape):
            raise ValueError("a result is empty")
        order = op.inputs[1].ints() if op.type == "TRANSPOSE" else None
        if order and len(set(order)) < len(order):
            raise ValueError("an axis is repeated")
        if any(x.is_dynamic for x in op.tensors):
            continue
        try:
            shapes = output_shapes(op)
        except CannotInfer:
            continue
        if shapes != [y.shape for y in op.outputs]:
            raise ValueError("a declared shape is wrong")
