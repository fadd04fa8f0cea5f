"""Element-wise functions keep their relative accuracy over the whole range of float32."""

import math

import numpy as np
import pytest

from tests.rewrites.flex.case import Case
from tests.rewrites.flex.support import assert_same, lowered, outputs
from tests.rewrites.harness import fixed, op_types
from unseam.ir.text import parse

SIZES = np.concatenate([np.geomspace(1e-30, 1e30, 601), np.linspace(0, 12, 2401), [89.0]])
EVERYWHERE = np.concatenate([SIZES, -SIZES]).astype(np.float32)
erf, erfc = np.vectorize(math.erf), np.vectorize(math.erfc)

UNARY = {
    "Acos": np.arccos, "Acosh": np.arccosh, "Asin": np.arcsin, "Asinh": np.arcsinh,
    "Atan": np.arctan, "Atanh": np.arctanh, "Cosh": np.cosh, "Erf": erf, "Erfc": erfc,
    "Expm1": np.expm1, "Inv": np.reciprocal, "Log1p": np.log1p, "Reciprocal": np.reciprocal,
    "Selu": lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x)),
    "Sinh": np.sinh, "Softplus": lambda x: np.logaddexp(x, 0), "Tan": np.tan,
    "Softsign": lambda x: x / (1 + abs(x)),
}  # fmt: skip
SPECIAL = np.float32([0, 0, 0, 1.5, -2, np.inf, -np.inf, np.nan])
OTHER = np.float32([0, np.inf, -1, 0, 3, 0, 2, 0])
with np.errstate(all="ignore"):
    SPECIAL_CASES = [
        Case("IsNan", [SPECIAL], np.isnan(SPECIAL)),
        Case("IsInf", [SPECIAL], np.isinf(SPECIAL)),
        Case("IsFinite", [SPECIAL], np.isfinite(SPECIAL)),
        Case("Erf", [SPECIAL[:-1]], erf(SPECIAL[:-1]).astype(np.float32)),
        Case("Erfc", [SPECIAL], erfc(SPECIAL).astype(np.float32)),
        Case("DivNoNan", [SPECIAL, OTHER], np.where(OTHER == 0, 0, SPECIAL / OTHER)),
        Case("MulNoNan", [SPECIAL, OTHER], np.where(OTHER == 0, 0, SPECIAL * OTHER)),
        Case("Xdivy", [SPECIAL, OTHER], np.where(SPECIAL == 0, 0, SPECIAL / OTHER)),
        Case("Xlogy", [SPECIAL, OTHER], np.where(SPECIAL == 0, 0, SPECIAL * np.log(OTHER))),
        Case("Xlog1py", [SPECIAL, OTHER], np.where(SPECIAL == 0, 0, SPECIAL * np.log1p(OTHER))),
        Case("ClipByValue", [SPECIAL[:-1], -1.0, 1.0], SPECIAL[:-1].clip(-1, 1)),
        Case("ClipByValue", [np.int32([-5, 1, 9]), 0, 3], np.int32([0, 1, 3])),
    ]


def within_domain(name, reach=np.inf):
    with np.errstate(all="ignore"):
        y = UNARY[name](EVERYWHERE.astype(np.float64))
        kept = (abs(EVERYWHERE) < reach) & (abs(y) < 3e38) & ((abs(y) > 1e-36) | (EVERYWHERE == 0))
    return Case(name, [EVERYWHERE[kept]], y[kept].astype(np.float32))


@pytest.mark.parametrize("name", UNARY)
@pytest.mark.parametrize("engine", ["builtin", "xnnpack"])
def test_relative_error_is_a_few_roundings(litert, name, engine):
    # XNNPACK's own EXP, SIN and COS lose accuracy away from zero.
    case = within_domain(name, 1 if engine == "xnnpack" else np.inf)
    (actual,) = outputs(litert.run(lowered(litert, case.model()), [case.sample], engine))
    # The square of the argument is rounded before its exponential is taken.
    np.testing.assert_allclose(actual, case.expected, rtol=5e-6 if name == "Erfc" else 1e-6)


@pytest.mark.parametrize("case", SPECIAL_CASES, ids=lambda case: case.name)
def test_special_values(litert, case):
    run = litert.run(lowered(litert, case.model()), [case.sample], "builtin")
    assert_same(saturated(outputs(run)), saturated(case.answers))


def saturated(arrays):
    """LiteRT's MUL and DIV give the largest float for an infinity."""
    return [np.nan_to_num(array, nan=np.nan) for array in arrays]


@pytest.mark.tensorflow
@pytest.mark.parametrize("case", [*map(within_domain, UNARY), *SPECIAL_CASES], ids=lambda c: c.name)
def test_matches_tensorflow(litert, case):
    expected = outputs(litert.run_reference(case.model(), [case.sample]))
    actual = outputs(litert.run(lowered(litert, case.model()), [case.sample], "builtin"))
    assert_same(saturated(actual), saturated(expected))


def gelu(x):
    return x / 2 * (1 + erf(x / math.sqrt(2)))


@pytest.mark.parametrize(
    ("function", "argument", "rest", "reference", "ops"),
    [
        ("Erf", "MUL(x, 0.70710678)", "MUL(MUL(x, 0.5), ADD(e, 1.0))", gelu, ["GELU"]),
        ("Erf", "DIV(x, 1.41421356)", "MUL(MUL(ADD(1.0, e), x), 0.5)", gelu, ["GELU"]),
        ("Erf", "MUL(0.70710678, x)", "MUL(x, ADD(MUL(e, 0.5), 0.5))", gelu, ["GELU"]),
        ("Erfc", "MUL(NEG(x), 0.70710678)", "MUL(MUL(x, 0.5), e)", gelu, ["GELU"]),
        (
            "Erf",
            "MUL(x, 0.70710678)",
            "MUL(x, ADD(e, 1.0))",
            lambda x: 2 * gelu(x),
            ["GELU", "MUL"],
        ),
        ("Erf", "x", "MUL(x, SUB(1.0, e))", lambda x: x * erfc(x), ["MUL", "GELU", "MUL"]),
        ("Erf", "x", "MUL(x, ADD(e, 2.0))", lambda x: x * (erf(x) + 2), None),
        ("Erf", "ADD(x, 1.0)", "MUL(x, ADD(e, 1.0))", lambda x: x * (erf(x + 1) + 1), None),
        ("Erf", "x", "ADD(e, MUL(x, ADD(e, 1.0)))", lambda x: erf(x) + x * (erf(x) + 1), None),
    ],
)
def test_gelu_is_found_in_any_spelling(litert, function, argument, rest, reference, ops):
    text = f"x = f32[-1, 8]\ne = CUSTOM({argument}, code='Flex{function}', out=f32[-1, 8])\n{rest}"
    original = parse(text)
    for op in original.ops():
        op.output.signature = (-1, 8)
    model = fixed(litert, original, "xnnpack").model
    assert op_types(model) == ops if ops else "GELU" not in op_types(model)
    x = np.linspace(-5, 5, 40, dtype=np.float32).reshape(5, 8)
    assert_same(outputs(litert.run(model, [[x]], "builtin")), [reference(x).astype(np.float32)])
