"""Third-party back ends with faults that no rule knows of. LiteRT's kernels do their work."""

import numpy as np

from tests.packages import declare
from unseam.execute.engines.cpu import Xnnpack
from unseam.execute.interface import Part
from unseam.ir.copying import copy_model


class CosForSin(Xnnpack):
    target = None

    def prepare(self, part, settings, artefact=None):
        model = copy_model(part.model)
        for op in model.ops():
            op.type = "COS" if op.type == "SIN" else op.type
            op.graph.edited = True
        return super().prepare(Part.of(model), settings)


class Unsteady(Xnnpack):
    """Every other call is one step of float32 higher."""

    target = None

    def prepare(self, *arguments):
        executable, calls = super().prepare(*arguments), []
        invoke = executable.invoke

        def unsteady(*call):
            calls.append(None)
            return [x if len(calls) % 2 else np.nextafter(x, np.inf) for x in invoke(*call)]

        executable.invoke = unsteady
        return executable


def install(folder, monkeypatch):
    declare(
        folder,
        "unsound",
        f"[unseam.backends]\ncos-for-sin = {__name__}:CosForSin\nunsteady = {__name__}:Unsteady\n",
    )
    monkeypatch.syspath_prepend(folder)
