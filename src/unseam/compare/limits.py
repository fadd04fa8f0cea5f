"""How far a rewritten model may be from its original."""

from dataclasses import dataclass

from unseam.ir import Model

FLOAT_ON_CPU = 1e-4
FLOAT_ON_GPU = 1e-3
_QUANTISED_LEAST, _QUANTISED_MOST = 0.1, 0.3
_GAP_MARGIN = 1.5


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


def is_quantised(model: Model) -> bool:
    return any(
        tensor.quantization and tensor.dtype.is_integer
        for op in model.ops()
        for tensor in op.inputs + op.outputs
    )
