"""Targets from TOML files."""

import dataclasses

import pytest

from tests import graphs
from tests.targets.judging import finding_codes
from tests.targets.test_described import FLOATS, chain
from unseam import UnseamError
from unseam.arguments.sources import resolve_targets
from unseam.ir import DType
from unseam.ir.text import parse
from unseam.partition import mirror
from unseam.targets import TARGETS, Target, all_rules, get_target

OPS = 'ops.add = ["ABS", "ADD", "CONV_2D", "FULLY_CONNECTED", "LEAKY_RELU", "RELU", "RELU6"]\n'
GPU = 'extends = "gpu"\n'
CONV = "CONV_2D(f32[1, 8, 8, 2], {}, const(f32[2]), stride_w={}, stride_h=1)"
STRIDED = CONV.format("const(f32[2, 1, 1, 2])", 3)
DENSE = (
    "FULLY_CONNECTED(i8[1, 3](0.1), const(i8[2, 3](0.1)), const(i32[2](0.01)), out=i8[1, 2](1.))"
)
RANK_5 = "RELU(f32[1, 2, 2, 2, 2])"
CUSTOM = "CUSTOM(f32[1, 4], code='Mine', out=f32[1, 4])"


@pytest.fixture
def declare(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(text, name="chip.toml"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"format = 1\n{text}")
        return name

    return write


def codes(path, graph):
    return finding_codes(mirror(parse(graph), get_target(path)))


@pytest.mark.parametrize(
    ("text", "graph", "expected"),
    [
        (OPS, "RELU(f32[4])", ""),
        (OPS, "TANH(f32[4])", "OP001"),
        (OPS + 'ops.others = "unknown"', "TANH(f32[4])", "OP051"),
        (OPS + 'ops.others = "unknown"\nops.remove = "tanh"', "TANH(f32[4])", "OP001"),
        (OPS, CUSTOM, "CUSTOM001 CUSTOM002"),
        (OPS + 'ops.custom = ["Mine"]', CUSTOM, ""),
        (OPS + 'compiled_op = "Mine"', CUSTOM, ""),
        (OPS + 'limits.types = ["int8"]', DENSE, ""),
        (OPS + 'limits.types = ["int8"]', "RELU(f32[4])", "TYPE001"),
        (OPS + 'integers = ["int8"]', "RELU(f32[4])", "TYPE001"),
        (OPS + 'limits.weight_types = ["int4"]', DENSE, "TYPE001"),
        (OPS + "limits.max_rank = 4", RANK_5, "RANK001"),
        (OPS + "limits.max_rank = 4\nop.RELU.max_rank = 5", RANK_5, ""),
        (OPS + "op.ABS.max_rank = 4", RANK_5, ""),
        (OPS + "limits.max_version = 1", "RELU(f32[4], op_version=2)", "VER001"),
        (OPS + "op.CONV_2D.constant_inputs = 1", CONV.format("f32[2, 1, 1, 2]", 1), "CONST001"),
        (OPS + "limits.options.stride_w.max = 2", STRIDED, "ATTR001"),
        (OPS + "limits.options.stride_w.max = 3", STRIDED, ""),
        (OPS + "limits.options.stride_w = 1\nop.CONV_2D.options.stride_w = [3]", STRIDED, ""),
        (OPS + "op.LEAKY_RELU.options.alpha = 0.1", "LEAKY_RELU(f32[4], alpha=0.5)", "ATTR001"),
        (GPU, RANK_5, "RANK001"),
        (GPU + "limits.max_rank = 5", RANK_5, ""),
        (GPU + "op.ABS.max_rank = 5", RANK_5, "RANK001"),
        (GPU + 'op.RELU.ignore = "rank001"', RANK_5, ""),
        (GPU + 'ops.add = "LOG_SOFTMAX"', "LOG_SOFTMAX(f32[1, 4])", ""),
        (GPU + 'ops.remove = "TANH"', graphs.WHOLE, "OP001"),
        (GPU + "op.SOFTMAX.options.beta = 2", "SOFTMAX(f32[1, 4], beta=2.0)", ""),
        (GPU + "op.SOFTMAX.options.beta = 2", "SOFTMAX(f32[1, 4], beta=1.0)", "ATTR001"),
    ],
)
def test_each_key_has_its_effect(declare, text, graph, expected):
    assert codes(declare(text), graph) == expected


@pytest.mark.parametrize(
    "rule", [r for r in all_rules().values() if r.example.target.startswith("a target file")]
)
def test_the_examples_of_the_rules_for_files(declare, rule):
    setting = rule.example.target.removeprefix("a target file with ")
    declare(OPS, "base.toml")
    path = declare(f'extends = "base.toml"\n{setting}')
    assert (codes(path, rule.example.accepted), codes(path, rule.example.refused)) == (
        "",
        rule.code,
    )


@pytest.mark.parametrize("name", TARGETS)
def test_a_bare_extension_places_ops_as_its_base_does(declare, name):
    extension = get_target(declare(f'extends = "{name}"'))
    examples = [rule.example for rule in all_rules().values() if rule.example.target == name]
    for graph in [graphs.SHUFFLE, CUSTOM, *(example.refused for example in examples)]:
        model = parse(graph)
        ours, theirs = (mirror(model, target).first for target in (extension, TARGETS[name]))
        assert ours.delegated == theirs.delegated
        assert all(set(ours.acting(op)) == set(theirs.acting(op)) for op in ours.graph.ops)
    assert (extension.engine, extension.tool) == (None, None)


@pytest.mark.parametrize(
    ("policy", "expected"),
    [("max = 0", "drddrddd"), ("max = 1", "srssrddd"), ("min_ops = 2", "srddrddd")],
)
def test_the_partition_policy(declare, policy, expected):
    target = get_target(declare(f"{OPS}partitions.{policy}"))
    plan = mirror(parse(chain(".x..x...", FLOATS)), target).first
    assert "".join(plan.placement(op)[0] for op in plan.graph.ops) == expected


def test_every_plain_field_of_a_target_can_be_set(declare):
    text = """name = "n"\ntitle = "t"\nupstream = "u"\nevidence = "e"\non_cpu = true
    note = "o"
    integers = ["int16", "int8"]\ncompiled_op = "c"\non_chip = { bytes = 9, holds = "weights" }
    partitions = { max = 3, in_file_order = true, min_ops = 2 }\n"""
    found = vars(get_target(declare(OPS + text)))
    expected = {"name": "n", "title": "t", "upstream": "u", "evidence": "e", "on_cpu": True}
    expected |= {"integers": (DType.INT16, DType.INT8), "compiled": ("c", "")}
    expected |= {"on_chip": (9, "weights"), "max_partitions": 3, "in_file_order": True}
    expected |= {"note": "o", "keeps": "up to 3 of the partitions of 2 ops or more"}
    assert {name: found[name] for name in expected} == expected
    unset = {field.name for field in dataclasses.fields(Target) if field.init} - expected.keys()
    assert unset == {"checks", "choose", "engine", "is_delegate", "tool", "source"} | {
        "if_split",
        "release",
        "least_runtime",
        "sound_in_litert_lm",
    }


def test_a_file_extends_one_beside_it(declare):
    declare(OPS + 'name = "old"\nlimits.max_rank = 1\nop.ABS.max_rank = 2', "chips/base.toml")
    path = declare('extends = "base.toml"\nlimits.max_rank = 5', "chips/next.toml")
    assert get_target(path).name == "next"
    assert (codes(path, RANK_5), codes(path, "ABS(f32[1, 2, 3])")) == ("", "RANK001")


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("[limts]", 3, "Did you mean limits?"),
        ("[limits]\n\nmax_rnak = 4", 5, "Did you mean max_rank?"),
        ('[ops]\nadd = [\n"ADD",\n"CONV2D",\n]', 6, "Did you mean CONV_2D?"),
        ("[op.SOFTMX]", 3, "Did you mean SOFTMAX?"),
        ('limits.types = ["flaot32"]', 3, "Did you mean float32?"),
        ("op.CONV_2D.options.stride_ww = 1", 3, "Did you mean stride_w?"),
        ('op.CONV_2D.options.padding = "SAEM"', 3, "Did you mean SAME?"),
        ('limits.ignore = "RNK001"', 3, "Did you mean RANK001?"),
        ('limits.max_rank = "4"', 3, 'max_rank must be a whole number, 0 or more, not "4".'),
        ("ops = 4", 3, "ops must be a table, not 4."),
        ('on_cpu = "yes"', 3, "must be true or false"),
        ("on_chip.bytes = 4", 3, "the key holds is missing."),
        ("op.WHERE.max_rank = 1", 3, "does not take WHERE"),
        ('op.ADD.weight_types = "int8"', 3, "ADD has no weights"),
        ("limits.options.stride_w = { min = 2, max = 1 }", 3, "above its max"),
        ('ops.add = "ADD"\nops.remove = "ADD"', 4, "ADD is in both add and remove."),
        ('name = "GPU"', 3, "is a built-in target"),
    ],
)
def test_a_mistake_gets_its_line_and_the_nearest_word(declare, text, line, words):
    with pytest.raises(UnseamError) as caught:
        get_target(declare(GPU + text))
    assert str(caught.value).startswith(f"chip.toml, line {line}: ")
    assert words in str(caught.value)


def test_bad_bases_are_refused(declare):
    declare('extends = "b.toml"', "a.toml")
    declare('extends = "./a.toml"', "b.toml")
    for number in range(20):
        declare(f'extends = "{number + 1}.toml"', f"{number}.toml")
    for path, words in {
        "a.toml": "b.toml, line 2: .* circle: a.toml -> b.toml -> a.toml",
        "0.toml": "more than 16 files",
        declare('extends = "gpuu"', "typo.toml"): "Did you mean gpu",
        declare('extends = "aa.toml"', "lost.toml"): "line 2: there is no file aa.toml",
        declare("", "empty.toml"): "takes no op",
        "typo": "Did you mean typo.toml",
    }.items():
        with pytest.raises(UnseamError, match=words):
            get_target(path)


def test_names_stay_distinct(declare, tmp_path):
    paths = [declare(GPU, name) for name in ("gpu.toml", "a,b.toml", "other/a,b.toml")]
    targets = resolve_targets(["gpu", *paths[:2], tmp_path / paths[1]])
    assert [target.name for target in targets] == ["gpu", "gpu.toml", "a,b"]
    with pytest.raises(UnseamError, match="both named a,b"):
        resolve_targets(paths)
