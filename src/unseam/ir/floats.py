"""What float16 and float32 can hold."""

from typing import NamedTuple


class Limits(NamedTuple):
    largest: float
    least_normal: float  # below it digits are lost, and hardware may take the number for zero
    least: float
    largest_whole: int  # every whole number up to it is exact


HALF = Limits(65504.0, 2.0**-14, 2.0**-24, 2**11)
SINGLE = Limits((2 - 2.0**-23) * 2.0**127, 2.0**-126, 2.0**-149, 2**24)

NEARLY_HALF = 0.5 - 2.0**-25
"""Added before FLOOR, it rounds halves up. Adding 0.5 would also round 0.49999997 up."""
