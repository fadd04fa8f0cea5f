import numpy as np
import pytest

from tests.execute.parts import assert_same, part, prepared, values
from unseam.backend_api import BackendError, Part, Settings
from unseam.execute.engines import flex_advice, get_backend
from unseam.ir.text import parse

pytestmark = pytest.mark.parametrize("name", ["xnnpack", "builtin"])


def test_only_xnnpack_delegates_and_it_leaves_what_it_cannot_take(name):
    executable = prepared(name, "CUMSUM(TANH(f32[1, 8]), 1)")
    assert executable.nodes() == ((1, [1]) if name == "xnnpack" else (0, [0, 1]))


def test_shapes_that_depend_on_the_data(name):
    executable = prepared(name, "x = bool[6]; return NEG(WHERE(x, out=i64[-1, 1])), LOGICAL_NOT(x)")
    for chosen in ([1, 4], [], [0, 1, 2, 3, 5], []):
        x = np.isin(np.arange(6), chosen)
        expected = [-np.array(chosen, np.int64).reshape(-1, 1), ~x]
        assert_same(executable.invoke([x], [None, None]), expected)


def test_strings(name):
    executable = prepared(name, "GATHER(string[3], [2, 0], out=string[2])")
    for words in ([b"a", b"", b"long" * 99], [b"x\0y", b"z", b""]):
        (result,) = executable.invoke([np.array(words, object)], [None])
        assert result.tolist() == [words[2], words[0]]


def test_four_bit_outputs_are_unpacked(name):
    executable = prepared(name, "QUANTIZE(f32[4], out=i4[4](1.0, 0))")
    assert_same(executable.invoke([np.float32([1, -2, 3, -4])], [None]), [np.int8([1, -2, 3, -4])])


def test_a_declared_shape_may_be_only_a_placeholder(name):
    executable = prepared(
        name, "x = f32[-1, 3]; y: f32[-1, 2] = RESHAPE(x, [-1, 2], out=f32[1, 2])"
    )
    x = values(4, 3)
    assert_same(executable.invoke([x], [None]), [x.reshape(6, 2)])
    with pytest.raises(BackendError, match="cannot run it"):
        executable.invoke([values(3, 3)], [None])
    assert_same(executable.invoke([x], [None]), [x.reshape(6, 2)])


def test_a_resource_variable_is_reset(name):
    executable = prepared(
        name,
        """
        def start():
            ASSIGN_VARIABLE(VAR_HANDLE(shared_name='n', out=resource[()]), [0.0], out=[])
        x = f32[1]
        CALL_ONCE(init_subgraph_index=start, out=[])
        n = VAR_HANDLE(shared_name='n', out=resource[()])
        total = ADD(READ_VARIABLE(n, out=f32[1]), x)
        ASSIGN_VARIABLE(n, total, out=[])
        return total
        """,
    )

    def add():
        return executable.invoke([np.float32([2])], [None])[0].item()

    assert [add(), add()] == [2, 4]
    executable.reset()
    assert add() == 2


def test_a_file_that_is_no_model(name):
    with pytest.raises(BackendError, match="cannot prepare"):
        get_backend(name).prepare(Part(part("NEG(f32[4])").source[:40]), Settings())


def test_select_ops_are_refused_with_advice(name):
    model = parse("CUSTOM(NEG(f32[2]), code='FlexErf', out=f32[2], options={'T': f32})")
    assert list(get_backend(name).refusals(model)) == [1]
    assert all(word in flex_advice(model) for word in ("FlexErf", "unseam fix", "tensorflow"))
