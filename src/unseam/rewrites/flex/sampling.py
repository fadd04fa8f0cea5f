"""Reading an image at positions that are computed at run time."""

from unseam.ir import Builder, DType, Tensor
from unseam.ir.floats import HALF, NEARLY_HALF
from unseam.lowering.terms import Term
from unseam.rewrites.rewrite import require


class Sampler:
    """Reads an image [n, h, w, c]. Each coordinate has rank 4, with a last axis of 1.

    Coordinates broadcast against each other, and against `batch`: the int32 number of the image.
    They are clamped, so no value can index outside the image.
    """

    def __init__(self, b: Builder, image: Tensor, batch: Tensor) -> None:
        count, self.height, self.width, self.channels = image.shape
        require(0 < image.size <= DType.INT32.limits[1], "its image is empty or too large")
        self.b = b
        self.pixels = b.reshape(image, [1, 1, count * self.height * self.width, self.channels])
        self.first_row = Term(b, batch) * self.height

    def require_fits_float16(self) -> None:
        fits = max(self.height, self.width) <= HALF.largest_whole / 2
        require(fits, "float16 cannot hold positions between the pixels of so large an image")

    def nearest(self, y: Term, x: Term) -> Term:
        rows, columns = y.clipped(0, self.height), x.clipped(0, self.width)
        row_start = self._row_start(rows + NEARLY_HALF)
        return self._read(row_start, self._index(columns + NEARLY_HALF, self.width))

    def bilinear(self, y: Term, x: Term, fade: bool = False) -> Term:
        """With `fade`, the pixels around the image count as zero, not as copies of its edge."""
        columns = [(self._index(at, self.width), w) for at, w in _neighbours(x, self.width, fade)]
        rows = []
        for row, weight in _neighbours(y, self.height, fade):
            start = self._row_start(row)
            left, right = (self._read(start, column) * share for column, share in columns)
            rows.append((left + right) * weight)
        return rows[0] + rows[1]

    def within(self, y: Term, x: Term) -> Term:
        """Whether each position lies between the centres of the outermost pixels."""
        rows, columns = y.clipped(0, self.height - 1), x.clipped(0, self.width - 1)
        return rows.op("EQUAL", y).op("LOGICAL_AND", columns.op("EQUAL", x))

    def _index(self, position: Term, size: int) -> Term:
        """Clamped as an integer, since NaN survives the clamping of floats."""
        return position.cast(DType.INT32).clipped(0, size - 1)

    def _row_start(self, row: Term) -> Term:
        return (self._index(row, self.height) + self.first_row) * self.width

    def _read(self, row_start: Term, column: Term) -> Term:
        index = (row_start + column).tensor
        found = self.b.op("GATHER", self.pixels, self.b.reshape(index, [index.size]), axis=2)
        return Term(self.b, found).reshaped(*index.shape[:3], self.channels)


def _neighbours(position: Term, size: int, fade: bool) -> list[tuple[Term, Term]]:
    """The whole positions on either side, each with its weight."""
    position = position.clipped(-1, size)
    below = position.op("FLOOR")
    fraction = position - below
    sides = [(below, 1 - fraction), (below + 1, fraction)]
    if not fade:
        return sides
    return [(at, weight * (at + 1).op("MINIMUM", size - at).clipped(0, 1)) for at, weight in sides]
