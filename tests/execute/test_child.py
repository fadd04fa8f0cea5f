import pytest

from unseam.compare.inputs import draw_inputs
from unseam.execute import LiteRT
from unseam.ir.text import parse


@pytest.mark.parametrize("engine", ["xnnpack", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_stock_litert_needs_none_of_our_other_packages(engine):
    model = parse("ABS(f32[1, 2, 2, 4])")
    samples = [draw_inputs(model.graphs[0], 0)]
    with LiteRT() as litert:
        ((answer,),) = litert.run(model, samples, engine).outputs
        assert (answer == abs(samples[0][0])).all()
        assert litert.observe(model, engine).outcome == "whole"
        assert litert.time([model], samples, engine, 0)[0] > 0
        names = litert._child.call(eval, "list(__import__('sys').modules)").value
    packages = {name.split(".")[1] for name in names if name.startswith("unseam.")}
    assert packages <= {"execute", "errors", "_version"}
