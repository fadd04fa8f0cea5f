"""A text form for small graphs, used by examples, tests and `explain` pages.

It is Python syntax, parsed and never executed:

    x = f32[1, 8, 8, 4]                             # an input; -1 is a dynamic dimension
    w = const(i8[2, 1, 1, 4](0.02))                 # seeded random weights, with a scale
    y = CONV_2D(x, w, const(f32[2]), stride_h=2)    # output types are inferred,
    z: i8[1, 4, 8, 2](0.1, -3) = QUANTIZE(y)        # or declared, here with scale and zero point
    return TRANSPOSE(z, [0, 3, 1, 2]), y            # by default, whatever no op reads

Numbers and lists are int32, float32 or bool constants; `const(i64[2], [3, 4])` gives another type,
and `None` leaves an operand out. `i8[2, 4]([0.1, 0.2], axis=0)` is quantised per axis,
`i4[2, 64](0.1, block=32)` has a seeded scale of up to 0.1 for each block, and
`var(f32[1, 4])` is a variable. `a, b = SPLIT(...)` takes several outputs. Any op accepts `out=TYPE`
or `out=[TYPE, ...]`, and `op_version=N`. `CUSTOM(x, code="Name", out=..., options={...})` is a
custom op; there and in any other option, a dict becomes a FlexBuffer. `def body(i=i32[()]): ...`
defines a subgraph, which options refer to by name. `sparse(f32[4, 8])` is random weights stored
sparsely, `const(string[2], ["a", "b"])` is text, and `intermediates=[TYPE, ...]` gives an op those.
The `options` of a custom op whose code starts with `Flex` are its TensorFlow attributes.
"""

import ast
import textwrap
from typing import Any

import numpy as np

from unseam.ir.builder import Builder
from unseam.ir.declaration import DECLARED
from unseam.ir.dtypes import Array, DType, pack
from unseam.ir.flex import PREFIX, flex_options
from unseam.ir.graph import ABSENT, Graph, Model, Op, called_graphs
from unseam.ir.opset import BUILTINS, default_options
from unseam.ir.tensor import Buffer, Quantization, Tensor

_ABBREVIATIONS = {"bfloat": "bf", "float": "f", "uint": "u", "int": "i", "complex": "c"}


def _short_name(dtype: DType) -> str:
    name = str(dtype)
    for long, short in _ABBREVIATIONS.items():
        if name.startswith(long):
            return short + name.removeprefix(long)
    return name


_TYPES = {_short_name(dtype): dtype for dtype in DType}


def parse(text: str, seed: int = 0) -> Model:
    body = ast.parse(textwrap.dedent(text).strip()).body
    graph = _Parser(np.random.default_rng(seed), {}).graph("main", [], body)
    return Model(called_graphs([graph]))


class _Parser:
    def __init__(self, rng: np.random.Generator, scope: dict[str, Any]) -> None:
        self.rng = rng
        self.scope = {name: value for name, value in scope.items() if isinstance(value, Graph)}
        self.builder = Builder()
        self.inputs: list[Tensor] = []

    def graph(self, name: str, parameters: list[ast.stmt], body: list[ast.stmt]) -> Graph:
        for statement in parameters + body:
            if isinstance(statement, ast.Return) and statement.value:
                returned = self.value(statement.value)
                outputs = returned if isinstance(returned, list) else [returned]
                return self.builder.graph(self.inputs, outputs, name)
            self.statement(statement)
        read = {tensor for op in self.builder.ops for tensor in op.inputs}
        unread = [t for op in self.builder.ops for t in op.outputs if t not in read]
        return self.builder.graph(self.inputs, unread, name)

    def statement(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Expr(value):
                self.value(value)
            case ast.Assign([ast.Name(name)], value):
                self.bind(name, self.value(value))
            case ast.Assign([ast.Tuple(targets)], value):
                for target, tensor in zip(targets, self.value(value), strict=True):
                    self.bind(ast.unparse(target), tensor)
            case ast.AnnAssign(ast.Name(name), declared, ast.Call() as call):
                call.keywords.append(ast.keyword("out", declared))
                self.bind(name, self.value(call))
            case ast.FunctionDef(name, arguments, body):
                pairs = zip(arguments.args, arguments.defaults, strict=True)
                parameters = ast.parse("\n".join(f"{a.arg}={ast.unparse(t)}" for a, t in pairs))
                self.scope[name] = _Parser(self.rng, self.scope).graph(name, parameters.body, body)
            case _:
                raise ValueError(f"cannot read: {ast.unparse(statement)}")

    def bind(self, name: str, value: Any) -> None:
        self.scope[name] = value
        if isinstance(value, Tensor):
            value.name = name

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(name):
                return self.scope[name] if name in self.scope else _TYPES[name]
            case ast.List(items) | ast.Tuple(items):
                return [self.value(item) for item in items]
            case ast.Dict(keys, items):
                pairs = zip(keys, items, strict=True)
                return {self.value(key): self.value(value) for key, value in pairs if key}
            case ast.Call(ast.Name("const"), [declared, *given]):
                tensor = self.type(declared)
                values = self.value(given[0]) if given else self.weights(tensor)
                filled = np.broadcast_to(values, tensor.shape)
                if tensor.dtype is DType.STRING:
                    return _with_strings(tensor, filled)
                return Tensor.constant(filled, tensor.dtype, tensor.quantization)
            case ast.Call(ast.Name("sparse"), [declared]):
                tensor = self.type(declared)
                kept = self.rng.random(tensor.shape) < 0.5
                kept.flat[0] = True
                return _with_sparse_rows(tensor, self.weights(tensor), kept)
            case ast.Call(ast.Name("var"), [declared]):
                tensor = self.type(declared)
                tensor.is_variable = True
                return tensor
            case ast.Call(ast.Name(op_type), arguments, keywords) if op_type in BUILTINS:
                outputs = self.op(op_type, arguments, {str(k.arg): k.value for k in keywords})
                return outputs[0] if len(outputs) == 1 else outputs
            case ast.Subscript() | ast.Call(ast.Subscript()):
                self.inputs.append(self.type(node))
                return self.inputs[-1]
        return ast.literal_eval(node)

    def op(self, op_type: str, args: list[ast.expr], keywords: dict[str, ast.expr]) -> list[Tensor]:
        inputs = [self.value(argument) for argument in args]
        out = None
        if declared := keywords.pop("out", None):
            out = list(map(self.type, getattr(declared, "elts", [declared])))
        inner = tuple(map(self.type, getattr(keywords.pop("intermediates", None), "elts", ())))
        given = {name: self.value(node) for name, node in keywords.items()}
        if isinstance(given.get("options"), dict) and given.get("code", "").startswith(PREFIX):
            given["options"] = flex_options(given["code"], given["options"])
        options = {name: _option(value) for name, value in given.items()}
        version, code, custom = (options.pop(k, None) for k in ("op_version", "code", "options"))
        outputs = self.builder.multi(op_type, *inputs, out=out, **options)
        op = self.builder.ops[-1]
        op.version, op.custom_code = version or op.version, code
        op.intermediates = inner
        op.custom_options = Buffer(memoryview(custom)) if custom else None
        return outputs

    def type(self, node: ast.expr) -> Tensor:
        match node:
            case ast.Call(plain, arguments, keywords):
                tensor = self.type(plain)
                named = {str(k.arg): self.value(k.value) for k in keywords}
                if block := named.get("block"):
                    steps = self.rng.uniform(
                        0.5, 1, (*tensor.shape[:-1], tensor.shape[-1] // block)
                    )
                    scales = Tensor.constant(steps * self.value(arguments[0]), DType.FLOAT16)
                    tensor.quantization = Quantization.blockwise(scales, block)
                else:
                    tensor.quantization = Quantization.affine(*map(self.value, arguments), **named)
                return tensor
            case ast.Subscript(ast.Name(name), dimensions):
                sizes = tuple(np.ravel(self.value(dimensions)).astype(int).tolist())
                signature = sizes if -1 in sizes else None
                return Tensor("", _TYPES[name], tuple(map(abs, sizes)), signature=signature)
        raise ValueError(f"not a type: {ast.unparse(node)}")

    def weights(self, tensor: Tensor) -> Array:
        if tensor.dtype is DType.BOOL:
            return np.asarray(self.rng.random(tensor.shape) < 0.5)
        if not tensor.dtype.is_integer:
            return self.rng.uniform(-1, 1, tensor.shape)
        low, high = tensor.dtype.limits
        return self.rng.integers(max(low, -127), min(high, 255), tensor.shape, endpoint=True)


def _with_strings(tensor: Tensor, strings: Array) -> Tensor:
    """Stored as their count, where each starts and the last ends, and then their bytes."""
    encoded = [str(string).encode() for string in strings.flat]
    offsets = np.cumsum([4 * (len(encoded) + 2), *map(len, encoded)])
    header = np.array([len(encoded), *offsets], "<i4").tobytes()
    tensor.buffer = Buffer(memoryview(header + b"".join(encoded)))
    return tensor


def _with_sparse_rows(tensor: Tensor, values: Array, kept: Array) -> Tensor:
    """The last axis holds only the kept elements, with their positions."""
    segments = [0, *np.cumsum(kept.sum(axis=-1)).tolist()]
    compressed = {
        "format": 1,
        "array_segments": ("Int32Vector", {"values": tuple(segments)}),
        "array_indices": ("Int32Vector", {"values": tuple(np.nonzero(kept)[-1].tolist())}),
    }
    axes = [*({"dense_size": size} for size in tensor.shape[:-1]), compressed]
    tensor.sparsity = {"traversal_order": tuple(range(tensor.rank)), "dim_metadata": axes}
    tensor.buffer = Buffer(pack(values[kept], tensor.dtype))
    return tensor


def _option(value: Any) -> Any:
    if isinstance(value, dict):
        from flatbuffers import flexbuffers

        return bytes(flexbuffers.Dumps(value))
    return tuple(value) if isinstance(value, list) else value


def type_text(tensor: Tensor) -> str:
    sizes = ", ".join(map(str, tensor.signature or tensor.shape)) or "()"
    text = f"{_short_name(tensor.dtype)}[{sizes}]"
    if (quantization := tensor.quantization) and quantization.per_tensor:
        return f"{text}({quantization.scale[0]:.6g}, {quantization.zero_point.sum()})"
    return f"{text}(...)" if quantization else text


def format_graph(graph: Graph) -> str:
    """A graph in the text form, for reading: large constants and per-axis scales are left out."""
    names: dict[Tensor, str] = {}

    def operand(tensor: Tensor) -> str:
        if tensor is ABSENT:
            return "None"
        if tensor.is_variable:
            return f"var({type_text(tensor)})"
        if (value := tensor.value) is not None and value.size <= 10:
            plain = tensor.dtype in (DType.INT32, DType.FLOAT32) and not tensor.quantization
            return str(value.tolist()) if plain else f"const({type_text(tensor)}, {value.tolist()})"
        if tensor.is_constant:
            return f"const({type_text(tensor)})"
        return names.setdefault(tensor, f"t{len(names)}")

    def line(op: Op) -> str:
        arguments = [*map(operand, op.inputs), *_changed_options(op)]
        results, types = ", ".join(map(operand, op.outputs)), ", ".join(map(type_text, op.outputs))
        if len(op.outputs) == 1:
            return f"{results}: {types} = {op.type}({', '.join(arguments)})"
        return f"{results or '_'} = {op.type}({', '.join(arguments)}, out=[{types}])"

    lines = [f"{operand(tensor)} = {type_text(tensor)}" for tensor in graph.inputs]
    lines += map(line, graph.ops)
    return "\n".join([*lines, f"return {', '.join(map(operand, graph.outputs))}"])


def _changed_options(op: Op) -> list[str]:
    defaults = default_options(DECLARED[op.type].options_table)
    options = {"code": op.custom_code} | op.options
    return [
        f"{name}={_short_name(value) if isinstance(value, DType) else repr(value)}"
        for name, value in options.items()
        if value != defaults.get(name)
    ]
