"""One Flex op, with operands and the answer to expect."""

from dataclasses import dataclass, field

import numpy as np

from unseam.ir import Buffer, Builder, DType, Op, Tensor
from unseam.ir.flex import flex_options


class Stored:
    """An operand that the file stores. So is any that is not an array."""

    def __init__(self, value):
        self.value = value


@dataclass
class Case:
    name: str
    operands: list
    expected: object  # an array, or a tuple of them
    attributes: dict = field(default_factory=dict)
    on_tensorflow: bool = True  # its CPU kernels lack some layouts
    defined: int | None = None  # how many outputs TensorFlow writes, if not all

    @property
    def sample(self):
        return [operand for operand in self.operands if isinstance(operand, np.ndarray)]

    @property
    def answers(self):
        several = isinstance(self.expected, tuple)
        return list(map(np.asarray, self.expected if several else [self.expected]))

    def model(self, dynamic=False):
        """If `dynamic`, the file hides the first dimension of the first input, and the outputs'."""
        b, label = Builder(), f"Flex{self.name}"
        inputs = [
            Tensor("", DType.of(x), x.shape)
            if isinstance(x, np.ndarray)
            else b.constant(x.value if isinstance(x, Stored) else x)
            for x in self.operands
        ]
        computed = [
            t for t, x in zip(inputs, self.operands, strict=True) if isinstance(x, np.ndarray)
        ]
        outputs = [Tensor("", DType.of(answer), answer.shape) for answer in self.answers]
        if dynamic and computed[0].rank:
            rest = computed[0].shape[1:]
            computed[0].shape, computed[0].signature = (1, *rest), (-1, *rest)
            for tensor in outputs:
                tensor.shape, tensor.signature = (1,) * tensor.rank, (-1,) * tensor.rank or None
        options = Buffer(memoryview(flex_options(label, self.attributes)))
        b.add(
            Op("CUSTOM", tuple(inputs), tuple(outputs), custom_code=label, custom_options=options)
        )
        return b.model(computed, outputs)


def noise(*shape, low=-2, high=2, dtype=np.float32, seed=0):
    """The same whichever tests ran before."""
    rng = np.random.default_rng([seed, *shape])
    return np.asarray(rng.uniform(low, high, shape)).astype(dtype)
