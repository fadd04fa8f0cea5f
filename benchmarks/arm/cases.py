"""Seeded single-op graphs, in the text form, to fit the Arm cost model to."""

import math
import random
from collections.abc import Callable, Iterator

from unseam.ir.suppression import POST_PROCESS

Shape = list[int]

_CHANNELS = (1, 2, 3, 4, 8, 12, 16, 24, 32, 64, 100, 256)
_SIDES = (1, 2, 4, 7, 12, 20)
_WINDOWS = (1, 1), (1, 3), (2, 2), (3, 3), (3, 3), (5, 5), (7, 7)
_MOST_ELEMENTS, _MOST_MULTIPLY_ADDS = 20_000, 1_000_000  # the emulator is slow
_SCALES = {"i8": "(0.05, 3)", "u8": "(0.05, 120)", "i16": "(0.001)"}
_FIXED_OUTPUTS = {
    "LOGISTIC SOFTMAX": {"i8": "(0.00390625, -128)", "u8": "(0.00390625)", "i16": f"({2**-15})"},
    "TANH L2_NORMALIZATION": {"i8": "(0.0078125)", "u8": "(0.0078125, 128)", "i16": f"({2**-15})"},
    "LOG_SOFTMAX": {"i8": "(0.0625, 127)", "u8": "(0.0625, 255)"},
}


class _Case(random.Random):
    """Draws the operands of one op, on data of one type."""

    def __init__(self, op: str, kind: str, number: int) -> None:
        super().__init__(f"{op} {kind} {number}")
        self.op, self.kind, self.number = op, kind, number

    def shape(self) -> Shape:
        """The first is tiny, to show the cost of a call. A third are large, to show the rate."""
        least = _MOST_ELEMENTS // 5 if self.number % 3 == 2 else 0
        while True:
            shape = [1, self.choice(_SIDES), self.choice(_SIDES), self.choice(_CHANNELS)]
            if least <= math.prod(shape) <= (_MOST_ELEMENTS if self.number else 16):
                return shape

    def tensor(self, shape: Shape) -> str:
        return f"{self.kind}{shape}{_SCALES.get(self.kind, '')}"

    def out(self, shape: Shape) -> str:
        fixed = next((v for ops, v in _FIXED_OUTPUTS.items() if self.op in ops.split()), {})
        scale = fixed.get(self.kind) or _SCALES.get(self.kind, "").replace("0.05", "0.07")
        return f"out={self.kind}{shape}{scale}"

    def part(self, shape: Shape) -> Shape:
        """`shape`, cut along one axis or two."""
        axes = self.sample((1, 2, 3), self.choice((1, 1, 2)))
        return [self.randint(1, n) if axis in axes else n for axis, n in enumerate(shape)]

    def unary(self) -> str:
        shape = self.shape()
        return f"{self.tensor(shape)}, {self.out(shape)}"

    def binary(self) -> str:
        shape = self.shape()
        others = [shape, [1], shape[-1:], [*shape[:-1], 1], shape[-2:], [shape[1], 1, 1]]
        other = others[self.number % len(others)]
        second = self.tensor(other)
        if self.op in ("PRELU", "POW", "DIV", "FLOOR_DIV", "FLOOR_MOD"):
            second = f"const({second}, {0.75 if self.kind == 'f32' else 7})"
        is_comparison = self.op == "LESS"
        return f"{self.tensor(shape)}, {second}" + f", {self.out(shape)}" * (not is_comparison)

    def conversion(self) -> str:
        shape = self.shape()
        if self.op == "DEQUANTIZE":
            return self.tensor(shape)
        if self.op == "CAST":
            return f"{self.tensor(shape)}, out={'i32' if self.kind == 'f32' else 'f32'}{shape}"
        to = self.choice(("i8", "u8"))
        return f"{self.tensor(shape)}, out={to}{shape}{_SCALES[to].replace('0.05', '0.07')}"

    def reduction(self) -> str:
        shape, axes = self.shape(), ([3], [1, 2], [2], [1, 3], [2, 3])[self.number % 5]
        shape = [max(n, 2) if axis in axes else n for axis, n in enumerate(shape)]
        rest = [n for axis, n in enumerate(shape) if axis != axes[0]]
        operands = {"ARG_MAX": f"{axes[0]}, output_type=i32, out=i32{rest}", "CUMSUM": axes[0]}
        return f"{self.tensor(shape)}, {operands.get(self.op, axes)}"

    def choice_of_boxes(self) -> str:
        """Every box is above the threshold, or else nearly none is."""
        boxes, classes, kept = (
            self.choice((200, 1000, 3000)),
            self.choice((2, 9, 40)),
            self.choice((5, 10, 50)),
        )
        if self.op == "TOPK_V2":
            return f"f32[{self.choice((1, 3))}, {boxes}], {self.choice((1, kept, boxes))}"
        if self.op != "CUSTOM":
            return f"f32[{boxes}, 4], f32[{boxes}], {kept}, 0.6, -9.0, out=[i32[{kept}], i32[()]]"
        options = {"max_detections": kept, "max_classes_per_detection": 1, "num_classes": classes}
        options |= dict.fromkeys(["y_scale", "x_scale", "h_scale", "w_scale"], 5)
        limits = {"nms_score_threshold": self.choice((0.0, 9.0)), "nms_iou_threshold": 0.6}
        anchors = [[self.random(), self.random(), 0.1, 0.1] for _ in range(boxes)]
        operands = f"f32[1, {boxes}, 4], f32[1, {boxes}, {classes + 1}], {anchors}"
        results = f"out=[{'f32[()], ' * 4}]"
        return f"{operands}, code={POST_PROCESS!r}, options={options | limits}, {results}"

    def pool(self) -> str:
        window = self.choice((2, 3, 3, 5))
        options = f"stride_h={self.choice((1, 2))}, filter_height={window}, filter_width={window}"
        return f"{self.tensor(self.shape())}, {options}"

    def move(self) -> str:
        shape, axis = self.shape(), self.randint(1, 3)
        x, count = self.tensor(shape), self.randint(2, 4)
        grown = [n * count if each == axis else n for each, n in enumerate(shape)]
        match self.op:
            case "RESHAPE":
                return f"{x}, [{math.prod(shape)}]"
            case "SLICE":
                return f"{x}, [0, 0, 0, 0], {self.part(shape)}"
            case "STRIDED_SLICE":
                strides = [1, 1, *self.choice(([1, 1], [1, 1], [2, 1], [1, 2]))]
                return f"{x}, [0, 0, 0, 0], {self.part(shape)}, {strides}"
            case "CONCATENATION":
                return f"{', '.join([x] * count)}, axis={axis}"
            case "PACK":
                return f"{', '.join([x] * count)}, axis={axis}, values_count={count}"
            case "SPLIT":
                return f"{axis}, {self.tensor(grown)}, num_splits={count}"
            case "UNPACK":
                whole = [*shape[1 : axis + 1], count, *shape[axis + 1 :]]
                return f"{self.tensor(whole)}, axis={axis}, num={count}"
            case "PAD" | "PADV2" | "MIRROR_PAD":
                axes = self.choice(([1, 2], [1, 2], [3], [2], [1])) if self.number < 24 else [3]
                pads = [[int(each in axes and n > 1)] * 2 for each, n in enumerate(shape)]
                return f"{x}, {pads}" + f", const({self.tensor([1])}, 9)" * (self.op == "PADV2")
            case "TRANSPOSE":
                orders = [0, 3, 1, 2], [0, 2, 3, 1], [0, 2, 1, 3], [0, 1, 3, 2]
                return f"{x}, {orders[self.number % len(orders)]}"
            case "TILE" if self.number % 3 == 2:
                return f"{self.tensor([*shape[:3], 1])}, [1, 1, 1, {shape[3]}]"
            case "TILE":
                return f"{x}, {[more // n for more, n in zip(grown, shape, strict=True)]}"
            case "BROADCAST_TO":
                return f"{self.tensor([*shape[:axis], 1, *shape[axis + 1 :]])}, {grown}"
            case "REVERSE_V2":
                return f"{x}, [{axis}]"
            case "GATHER":
                return f"{x}, const(i32[{shape[axis]}], 0), axis={axis}"
            case "GATHER_ND":
                return f"{x}, const(i32[{math.prod(shape[: axis + 1])}, {axis + 1}], 0)"
            case "EMBEDDING_LOOKUP":
                return f"const(i32[{math.prod(shape[:3])}], 0), {self.tensor(shape[2:])}"
            case "DEPTH_TO_SPACE":
                return f"{self.tensor([*shape[:3], 4 * shape[3]])}, block_size=2"
            case "SPACE_TO_DEPTH":
                return f"{self.tensor([1, 2 * shape[1], 2 * shape[2], shape[3]])}, block_size=2"
            case "SPACE_TO_BATCH_ND":
                return f"{self.tensor([1, 2 * shape[1], *shape[2:]])}, [2, 1], [[0, 0], [0, 0]]"
            case "BATCH_TO_SPACE_ND":
                return f"{self.tensor([2, *shape[1:]])}, [2, 1], [[0, 0], [0, 0]]"
            case "SHAPE":
                return f"{x}, out_type=i32"
            case "ZEROS_LIKE":
                return x
            case "FILL":
                return f"{shape}, {self.kind}[()]"
            case "DYNAMIC_UPDATE_SLICE":
                return f"{x}, {self.tensor(self.part(shape))}, [0, 0, 0, 0]"
            case "ONE_HOT":
                return f"i32{shape[:3]}, {shape[3]}, 1.0, 0.0, axis=-1"
            case "SCATTER_ND":
                return f"const(i32[{shape[1]}, 1], 0), {self.tensor(shape[1:])}, {[20, *shape[2:]]}"
            case "ADD_N":
                return ", ".join([x] * count)
            case "SELECT":
                return f"bool{shape}, {x}, {x}"
            case "SELECT_V2":
                one = self.tensor([1])
                condition = [*shape[:3], 1] if self.number % 4 == 3 else shape
                return (
                    f"bool{condition}, {self.choice((f'{x}, {x}', f'{x}, {one}', f'{one}, {one}'))}"
                )
        return f"{x}, [{2 * shape[1]}, {2 * shape[2]}], half_pixel_centers=True"

    def layer(self) -> str:
        while True:
            (_, height, width, depth), channels = self.shape(), self.choice(_CHANNELS)
            window = self.choice(_WINDOWS[self.op != "CONV_2D" :])
            stride = self.choice((1, 1, 2)) if min(window) > 1 else 1
            if self.number % 5 == 1:
                height = width = 1  # a lone row has a kernel of its own
            x, rows = [1, height, width, depth], height * width
            weights = [channels, *window, depth]
            y = [1, -(-height // stride), -(-width // stride), channels]
            options = f", stride_h={stride}, stride_w={stride}"
            match self.op:
                case "DEPTHWISE_CONV_2D":
                    x[3] = y[3] = max(depth, 2)  # one channel makes it an ordinary convolution
                    weights = [1, *window, y[3]]
                case "CONV_2D" if self.number % 4 == 2 and depth % 4 == channels % 4 == 0:
                    weights[3] = depth // 4  # in groups
                case "FULLY_CONNECTED":
                    x, weights, y, options = [rows, depth], [channels, depth], [rows, channels], ""
                case "TRANSPOSE_CONV":
                    y = [1, height * stride, width * stride, channels]
            if rows * math.prod(weights) <= _MOST_MULTIPLY_ADDS:
                break
        stored, bias = _weights(self.kind, weights, y[-1], self.op == "DEPTHWISE_CONV_2D")
        self.kind = self.kind.replace("hybrid", "f32")
        if self.op == "TRANSPOSE_CONV":
            return f"{y}, {stored}, {self.tensor(x)}, {bias}, {self.out(y)}{options}"
        return f"{self.tensor(x)}, {stored}, {bias}, {self.out(y)}{options}"

    def product(self) -> str:
        while True:
            batch, (rows, depth, channels) = self.choice((1, 4)), self.choices(_CHANNELS, k=3)
            if batch * rows * depth * channels <= _MOST_MULTIPLY_ADDS:
                break
        if self.op == "CONV_3D":
            taps = self.choice((1, 3))
            weights = f"const(f32[3, {taps}, {taps}, {min(depth, 32)}, {min(channels, 32)}])"
            return f"f32[1, 3, {self.choice(_SIDES[:4])}, 4, {min(depth, 32)}], {weights}"
        rows = 1 if self.number % 5 == 1 else rows
        adjoint = self.number % 3 == 1
        other = self.tensor([batch, channels, depth] if adjoint else [batch, depth, channels])
        other = f"const({other})" if self.number % 4 == 2 else other
        operands = f"{self.tensor([batch, rows, depth])}, {other}"
        return f"{operands}, adj_y={adjoint}, {self.out([batch, rows, channels])}"

    def recurrent(self) -> str:
        steps, depth, units = self.choice((1, 4, 16)), *self.choices((4, 16, 32, 64), k=2)
        kind = "i8{}(0.01)" if self.kind == "hybrid" else "f32{}"
        x, state = f"f32[{steps}, 1, {depth}]", f"var(f32[1, {units}])"
        w, u = (f"const({kind.format([units, n])})" for n in (depth, units))
        bias, out = f"const(f32[{units}])", f"time_major=True, out=f32[{steps}, 1, {units}]"
        operands = [x, w, u, bias, state]
        if self.op.endswith("LSTM"):
            absent = ["None"]
            operands = [x, *[w] * 4, *[u] * 4, *absent * 3, *[bias] * 4, *absent * 2, state, state]
        return f"{', '.join(operands)}, fused_activation_function='TANH', {out}"


def _weights(kind: str, shape: Shape, channels: int, depthwise: bool) -> tuple[str, str]:
    if kind == "f32":
        return f"const(f32{shape})", f"const(f32[{channels}])"
    if kind == "u8":
        return f"const(u8{shape}(0.01, 130))", f"const(i32[{channels}](0.0005))"
    weights = f"const(i8{shape}({[0.01] * channels}, axis={3 * depthwise}))"
    if kind == "hybrid":
        return weights, f"const(f32[{channels}])"
    bias, scale = ("i64", 0.00001) if kind == "i16" else ("i32", 0.0005)
    return weights, f"const({bias}[{channels}]({[scale] * channels}, axis=0))"


# How to draw the operands, of how many cases, for which types and ops.
_FAMILIES: list[tuple[Callable[[_Case], str], int, str, str]] = [
    (_Case.layer, 90, "f32 i8 u8 hybrid", "CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED"),
    (_Case.layer, 90, "f32 i8 u8 hybrid", "TRANSPOSE_CONV"),
    (_Case.layer, 20, "i16", "CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED TRANSPOSE_CONV"),
    (_Case.product, 90, "f32 i8", "BATCH_MATMUL"),
    (_Case.product, 16, "i16", "BATCH_MATMUL"),
    (_Case.product, 30, "f32", "CONV_3D"),
    (_Case.recurrent, 12, "f32 hybrid", "UNIDIRECTIONAL_SEQUENCE_LSTM UNIDIRECTIONAL_SEQUENCE_RNN"),
    (_Case.unary, 5, "f32", "FLOOR ROUND SIN NEG SIGN SQUARE"),
    (_Case.unary, 5, "f32 i8 i16", "ABS EXP GELU LEAKY_RELU LOG LOGISTIC RSQRT SQRT TANH"),
    (_Case.unary, 5, "f32 i8", "ELU HARD_SWISH RELU RELU6"),
    (_Case.unary, 20, "f32 i8 u8", "SOFTMAX LOG_SOFTMAX L2_NORMALIZATION"),
    (_Case.unary, 8, "i16", "SOFTMAX"),
    (_Case.unary, 8, "f32", "LOCAL_RESPONSE_NORMALIZATION"),
    (_Case.unary, 5, "bool", "LOGICAL_NOT"),
    (_Case.binary, 36, "f32 i8 i16 i32", "ADD SUB MUL"),
    (_Case.binary, 36, "f32 i8 i32", "DIV MAXIMUM SQUARED_DIFFERENCE LESS"),
    (_Case.binary, 36, "f32 i32", "FLOOR_DIV FLOOR_MOD"),
    (_Case.binary, 36, "f32", "POW ATAN2"),
    (_Case.binary, 36, "f32 i8", "PRELU"),
    (_Case.binary, 36, "bool", "LOGICAL_AND"),
    (_Case.conversion, 12, "f32 i8 i16", "QUANTIZE"),
    (_Case.conversion, 5, "i8 i16", "DEQUANTIZE"),
    (_Case.conversion, 5, "f32 i32 bool", "CAST"),
    (_Case.reduction, 40, "f32 i8", "MEAN SUM REDUCE_MAX"),
    (_Case.reduction, 20, "f32", "ARG_MAX CUMSUM REDUCE_PROD"),
    (_Case.reduction, 20, "bool", "REDUCE_ANY"),
    (_Case.choice_of_boxes, 14, "f32", "TOPK_V2 NON_MAX_SUPPRESSION_V4 CUSTOM"),
    (_Case.pool, 16, "f32 i8 u8", "AVERAGE_POOL_2D MAX_POOL_2D"),
    (_Case.move, 50, "f32 i8", "TRANSPOSE SELECT_V2"),
    (_Case.move, 24, "f32 i8", "SLICE STRIDED_SLICE CONCATENATION GATHER"),
    (_Case.move, 32, "f32 i8 u8", "PAD PADV2"),
    (_Case.move, 16, "f32 i8", "PACK SPLIT UNPACK MIRROR_PAD TILE BROADCAST_TO REVERSE_V2"),
    (_Case.move, 12, "f32 i8", "RESHAPE GATHER_ND EMBEDDING_LOOKUP DEPTH_TO_SPACE SPACE_TO_DEPTH"),
    (_Case.move, 12, "f32 i8", "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR SELECT"),
    (_Case.move, 12, "f32 i8", "SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND DYNAMIC_UPDATE_SLICE"),
    (_Case.move, 8, "f32", "ADD_N FILL ONE_HOT SCATTER_ND SHAPE ZEROS_LIKE"),
]


def graphs() -> Iterator[str]:
    """Some are of a type for which LiteRT has no kernel."""
    for operands, count, kinds, ops in _FAMILIES:
        for op in ops.split():
            for kind in kinds.split():
                yield from (f"{op}({operands(_Case(op, kind, n))})" for n in range(count))
