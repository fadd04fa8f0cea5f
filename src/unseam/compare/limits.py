"""How far a rewritten model may be from its original."""

from dataclasses import dataclass

from unseam.ir import DType, Model

FLOAT_ON_CPU = 1e-4
FLOAT_ON_GPU = 1e-3
_QUANTISED_LEAST, _QUANTISED_MOST = 0.1, 0.3
_GAP_MARGIN = 1.5
_HALF_PRECISION = {DType.FLOAT16: 8 * 2.0**-10, DType.BFLOAT16: 8 * 2.0**-7}  # eight steps


@dataclass(frozen=True)
class Tolerance:
    """The user's own limits, where given."""

    error: float | None = None  # end to end, over the largest output
    steps: int = 1  # at each patch of a quantised model

    def end_to_end(self, quantised: bool, engine_gap: float = 0.0, on_gpu: bool = False) -> float:
        """`engine_gap` is how far LiteRT's own engines differ on the original.

        Each quantised op rounds, and later ops amplify it, so two right answers drift apart. The
        limit follows that drift up to a ceiling.
        """
        if quantised:
            usual = min(max(_QUANTISED_LEAST, _GAP_MARGIN * engine_gap), _QUANTISED_MOST)
        else:
            usual = FLOAT_ON_GPU if on_gpu else FLOAT_ON_CPU
        if self.error is None:
            return usual
        return max(self.error, usual) if on_gpu else self.error

    def on_cpu(self, original: Model) -> float:
        """TensorFlow rounds as it sums in a 16-bit float, where a builtin form sums in float32."""
        usual = self.end_to_end(is_quantised(original))
        types = {tensor.dtype for op in original.ops() if op.is_flex for tensor in op.outputs}
        coarse = [_HALF_PRECISION.get(dtype, 0.0) for dtype in types if self.error is None]
        return max([usual, *coarse])


def is_quantised(model: Model) -> bool:
    return any(
        tensor.quantization and tensor.dtype.is_integer
        for op in model.ops()
        for tensor in op.inputs + op.outputs
    )
