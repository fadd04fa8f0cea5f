"""benchmark_model's command lines, as people type them."""

import shlex
from pathlib import Path

import pytest

from unseam import UnseamError
from unseam.cli.bench import bench, bench_arguments


def read(line):
    flags = bench.make_context("bench", shlex.split(line)).params
    return {"models": [*flags["graph"], *flags["models"]], **bench_arguments(flags)}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--graph=a_b.tflite --num_threads=4", {"models": ["a_b.tflite"], "threads": 4}),
        ("--graph m --num-threads 2 n", {"models": ["m", "n"], "threads": 2}),
        ("m --threads=3 --num_runs 9 --warmup-runs=0", {"threads": 3, "runs": 9, "warmup_runs": 0}),
        ("m --num_threads -1", {"threads": None}),
        ("--use_gpu m", {"models": ["m"], "backends": ["gpu"]}),
        ("--use-gpu TRUE m", {"models": ["m"], "backends": ["gpu"]}),
        ("--use_gpu 0 m --use_xnnpack=False", {"backends": [], "use_xnnpack": False}),
        ("--use_xnnpack m --enable_op_profiling=1", {"use_xnnpack": True, "profile": True}),
        ("--use_gpu -- true --use_nnapi", {"models": ["true", "--use_nnapi"]}),
        ("m --use_cpu=true --use_profiler --op_profiling_output_mode=stdout", {"profile": True}),
        (
            "m --gpu-precision=fp32 --gpu_experimental_enable_quant",
            {"options": {"precision": "fp32"}},
        ),
        ("--gpu_inference_for_sustained_speed=false m --gpu_wait_type=", {"models": ["m"]}),
        ("m --no_compare --verbose=true", {"compare": False}),
        ("m --max_delegated_partitions=2", {"max_partitions": 2, "sweep": False}),
        ("m --max_delegated_partitions 1-3,8", {"sweep": [1, 2, 3, 8]}),
        ("m --min_secs=0.5 --max_secs 3", {"min_seconds": 0.5, "max_seconds": 3}),
        ("m --run_delay=-1.0 --run_frequency=30", {"delay": 0, "frequency": 30}),
        ("m --gpu_precision_loss_allowed=false", {"options": {"precision": "fp32"}}),
        ("m --signature_to_run_for=encode --cores 0,2", {"signature": "encode", "cores": [0, 2]}),
        ("m --input_layer=a:0,b --input_layer_shape=1,8:2", {"shapes": {"a:0": [1, 8], "b": [2]}}),
        ("m --input_layer_value_range=a:0,1,2:b,-3,4", {"ranges": {"a:0": (1, 2), "b": (-3, 4)}}),
        ("m --input_layer_value_files=a::0:x.bin", {"inputs": {"a:0": Path("x.bin")}}),
        (
            "m --external_delegate_path=x.lib --external_delegate_options='a:b:c;d:'",
            {"backends": ["delegate:x.lib"], "options": {"a": "b:c", "d": ""}},
        ),
        (
            "--use_nnapi=false --report_peak_memory_footprint m --benchmark_name x",
            {"models": ["m"]},
        ),
    ],
)
def test_what_a_line_means(line, expected):
    arguments = read(line)
    assert {name: arguments.get(name) for name in expected} == expected


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("m --use_nnapi=true", "--use_nnapi cannot work here: NNAPI is Android's"),
        ("--use-hexagon m", "check -t hexagon"),
        ("m --min_nodes_per_partition 3", "--min-size"),
        ("m --gpu_inference_for_sustained_speed", "LiteRT for Python cannot set it"),
        ("m --gpu_experimental_enable_quant=false", "always takes quantised ops"),
        ("m --xnnpack_runtime_flags=4", "LiteRT for Python cannot set it"),
        ("m --qualcomm_log_level=off", "its delegate does not run here"),
        ("m --use_gpu=maybe", "true, false, 1 or 0"),
        ("m --input_layer=a,b --input_layer_shape=1,8", "names 2 inputs"),
        ("m --input_layer_value_range=a,1", "NAME,LOW,HIGH"),
        ("m --max_delegated_partitions=few", "give numbers"),
        ("m --cores 3-1", "give numbers"),
    ],
)
def test_a_line_that_cannot_work(line, cause):
    with pytest.raises(UnseamError, match=cause):
        read(line)
