"""Chains and diamonds of several ops, some of which delegates refuse, to test partitioning."""

from conformance.cases.sketch import BOOL, F16, F32, I32, Sketch, Value, generates

MIXED = "MIXED"


class _Network:
    """Every step maps float images to one of the same shape, so any step can follow any other."""

    def __init__(self, s: Sketch) -> None:
        self.s = s
        self.shape = (1, s.between(2, 5), s.between(2, 5), s.pick(3, 4, 8))
        self.values = [s.input(F32, self.shape) for _ in range(s.pick(1, 1, 2))]
        self.unread = list(self.values)
        self.half_weights = s.chance(0.35)
        self.shared: dict[tuple[int, ...], Value] = {}

    def take(self) -> Value:
        value = self.values[-1] if self.s.chance(0.6) else self.s.pick(*self.values)
        if value in self.unread:
            self.unread.remove(value)
        return value

    def weights(self, *shape: int) -> Value:
        s = self.s
        if not self.half_weights:
            return s.constant(F32, shape)
        if shape not in self.shared or s.chance(0.6):
            self.shared[shape] = s.op(s.constant(F16, shape), op_type="DEQUANTIZE", element=F32)
        return self.shared[shape]

    def common(self, x: Value) -> Value:
        s, depth = self.s, self.shape[3]
        match op_type := s.pick(
            "ADD", "ADD", "MUL", "SUB", "CONV_2D", "DEPTHWISE_CONV_2D", "RELU", "TANH", "LOGISTIC"
        ):
            case "ADD" | "MUL" | "SUB":
                other = self.take() if s.chance(0.7) else self.weights(depth)
                return s.op(x, other, op_type=op_type)
            case "CONV_2D" | "DEPTHWISE_CONV_2D":
                filters = (depth, 1, 1, depth) if op_type == "CONV_2D" else (1, 3, 3, depth)
                weights = self.weights(*filters), self.weights(depth)
                return s.op(x, *weights, op_type=op_type, stride_h=1, stride_w=1)
        return s.op(x, op_type=op_type)

    def awkward(self, x: Value) -> Value:
        s = self.s
        match op_type := s.pick(
            "ATAN2", "CUMSUM", "L2_POOL_2D", "L2_POOL_2D", "LOCAL_RESPONSE_NORMALIZATION",
            "MATRIX_SET_DIAG", "QUANTIZE", "RESHAPE", "SELECT_V2", "SPLIT",
        ):  # fmt: skip
            case "ATAN2":
                return s.op(x, self.take(), op_type=op_type)
            case "CUMSUM":
                return s.op(x, s.setting(2, constant=1), op_type=op_type)
            case "L2_POOL_2D":
                window = {"filter_height": 2, "filter_width": 2, "stride_h": 1, "stride_w": 1}
                return s.declared_op([x], [(F32, x.shape)], op_type, **window)[0]
            case "LOCAL_RESPONSE_NORMALIZATION":
                return s.op(x, op_type=op_type, radius=1, bias=1.0, alpha=0.5, beta=0.5)
            case "MATRIX_SET_DIAG":
                return s.op(x, self.weights(*x.shape[:2], min(x.shape[2:])), op_type=op_type)
            case "QUANTIZE":
                stored = s.op(x, op_type=op_type, element=s.element("qi8 qu8 qi16", (-4, 4)))
                return s.op(stored, op_type="DEQUANTIZE", element=F32)
            case "RESHAPE":
                higher = (*x.shape[:3], *[1] * s.between(1, 2), x.shape[3])
                y = s.op(x, s.setting(higher, constant=1), op_type=op_type)
                y = s.op(y, op_type="ABS")
                return s.op(y, s.setting(x.shape, constant=1), op_type=op_type)
            case "SELECT_V2":
                other = self.take()
                mask = s.op(x, other, op_type="GREATER", element=BOOL)
                return s.op(mask, x, other, op_type=op_type)
        doubled = s.op(x, self.take(), op_type="CONCATENATION", axis=3)
        axis = Value("3", I32, ())
        halves = s.declared_op([axis, doubled], [(F32, x.shape)] * 2, op_type, num_splits=2)
        self.add(halves[0])
        return halves[1]

    def add(self, value: Value) -> None:
        self.values.append(value)
        self.unread.append(value)


@generates(MIXED, weight=80)
def mixed(s: Sketch) -> None:
    network, awkwardness = _Network(s), s.pick(0.1, 0.3, 0.5)
    inputs, length = list(network.values), s.between(3, 10)
    while len(s.lines) - len(inputs) < length:
        step = network.awkward if s.chance(awkwardness) else network.common
        network.add(step(network.take()))
    results = [value for value in network.values if value not in inputs]
    s.returns(*(y for y in results if y in network.unread or s.chance(0.1)))
