"""The attributes that TensorFlow's convolutions and pools share."""

from typing import Any

from unseam.ir import Builder, Tensor
from unseam.rewrites.flex.node import Node
from unseam.rewrites.rewrite import require


class Windows:
    """Reads an op with `count` spatial axes as if its channels came last."""

    def __init__(self, node: Node, b: Builder, count: int) -> None:
        self.node, self.b, self.count = node, b, count
        axes = "DHW"[-count:]
        layout = node.get("data_format", f"N{axes}C")
        require(layout in (f"N{axes}C", f"NC{axes}"), f"its layout {layout} has no builtin form")
        self.channels_first = layout[1] == "C"
        self.spatial = [layout.index(axis) for axis in axes]
        self.padding = node.get("padding", "")
        require(self.padding in ("EXPLICIT", "SAME", "VALID"), "its padding is malformed")

    def per_axis(self, name: str) -> list[int]:
        """Strides, dilations or window sizes, along the spatial axes."""
        values = self.node.get(name, [1] * (self.count + 2))
        require(len(values) == self.count + 2 and min(values) > 0, f"its {name} are malformed")
        others = [value for axis, value in enumerate(values) if axis not in self.spatial]
        require(others == [1, 1], f"its {name} reach across the batch or the channels")
        return [values[axis] for axis in self.spatial]

    def options(self, dilated: bool = False) -> dict[str, Any]:
        """For the builtin op, which takes `padded` input."""
        axes = "dhw"[-self.count :]
        options: dict[str, Any] = {"padding": "SAME" if self.padding == "SAME" else "VALID"}
        options |= {f"stride_{a}": n for a, n in zip(axes, self.per_axis("strides"), strict=True)}
        if dilated:
            dilations = zip(axes, self.per_axis("dilations"), strict=True)
            options |= {f"dilation_{axis}_factor": n for axis, n in dilations}
        return options

    def channels_last(self, x: Tensor) -> Tensor:
        require(x.rank == self.count + 2, "the rank of its input is not known")
        return self.b.op("TRANSPOSE", x, [0, *self.spatial, 1]) if self.channels_first else x

    def restored(self, y: Tensor) -> Tensor:
        """A result in the op's own layout."""
        order = [0, self.count + 1, *range(1, self.count + 1)]
        return self.b.op("TRANSPOSE", y, order) if self.channels_first else y

    def padded(self, x: Tensor, value: float = 0.0) -> Tensor:
        """The input with its channels last and its explicit padding."""
        x = self.channels_last(x)
        if self.padding != "EXPLICIT":
            return x
        given = self.node.get("explicit_paddings", list[int]())
        require(len(given) == 2 * x.rank and min(given) >= 0, "its padding is malformed")
        pads = [[0, 0], *(given[2 * axis : 2 * axis + 2] for axis in self.spatial), [0, 0]]
        return self.b.op("PADV2", x, pads, value) if value else self.b.pad(x, pads)
