"""Reading a command line that was written for LiteRT's benchmark_model."""

import re
from pathlib import Path

import click

from unseam.cli.options import parse_shapes
from unseam.errors import UnseamError

_TRUTHS = {"true": True, "1": True, "false": False, "0": False}

_NO_BINDING = "LiteRT for Python cannot set it"
_BY_BACK_END = "an NPU's libraries are looked for in `ai_edge_litert/vendors`"

_NOT_HERE = {
    "use_nnapi": "NNAPI is Android's; give --adb and --on nnapi, or `unseam check -t nnapi`",
    "use_hexagon": "it needs a phone; give --adb and --on hexagon, or `unseam check -t hexagon`",
    "use_coreml": "LiteRT for Python has no Core ML delegate; `unseam check -t coreml` predicts it",
    "use_ynnpack": "LiteRT's Python interpreter cannot select it",
    "allow_fp16": "LiteRT's Python interpreter cannot set it; a GPU uses float16 by default",
    "disable_delegate_clustering": "bench does not set it",
    "dry_run": "load and compile times are always shown apart",
    "list_signatures": "a wrong --signature is answered with the model's own",
    "print_preinvoke_state": "`unseam check -v` lists where each op runs",
    "print_postinvoke_state": "`unseam check -v` lists where each op runs",
    "export_model_runtime_info": "`unseam check --format json` has where each op runs",
    "enable_perfetto": "--trace FILE writes a timeline for Perfetto",
} | dict.fromkeys(
    """convert_weights_on_gpu enable_builtin_cast_constant_cache enable_weight_sharing
    gpu_cache_compiled_programs_only gpu_inference_for_sustained_speed gpu_low_priority
    gpu_prefer_texture_weights gpu_serialize_external_tensors release_dynamic_tensors use_caching
    gpu_wait_for_weights_conversion_complete xnnpack_force_fp16""".split(),  # noqa: SIM905
    _NO_BINDING,
)
_ALWAYS_ON = {"gpu_experimental_enable_quant": "the GPU accelerator always takes quantised ops"}
_VALUES_NOT_HERE = {
    "min_nodes_per_partition": "`unseam compile --min-size` does that, and bench takes the bundle",
    "first_delegate_node_index": "`unseam compile --pin` places ops, and bench takes the bundle",
    "last_delegate_node_index": "`unseam compile --pin` places ops, and bench takes the bundle",
    "gpu_backend": "LiteRT for Python has only its WebGPU accelerator",
    "op_profiling_output_file": "--format json -o FILE writes every op's time",
    "profiling_output_csv_file": "--format json -o FILE writes every op's time",
    "result_file_path": "--format json -o FILE writes the result",
    "output_filepath": "`unseam run -o FILE` writes the outputs",
    "output_proto_filepath": "`unseam run -o FILE` writes the outputs",
    "model_runtime_info_output_file": "`unseam check --format json` has where each op runs",
    "op_profiling_output_mode": "--format json -o FILE writes every op's time",
    "dispatch_library_path": _BY_BACK_END,
    "compiler_plugin_library_path": _BY_BACK_END,
} | dict.fromkeys(
    """compiler_cache_path delegate_serialize_dir delegate_serialize_token gpu_invoke_loop_times
    gpu_model_cache_key gpu_serialization_dir gpu_wait_type optimize_memory_for_large_tensors
    xnnpack_runtime_flags xnnpack_weight_cache_file_path""".split(),  # noqa: SIM905
    _NO_BINDING,
)
# The values that ask for nothing, where those are not just 0 and the empty word.
_DEFAULTS = {
    "last_delegate_node_index": ("2147483647",),
    "op_profiling_output_mode": ("stdout",),
    "gpu_backend": ("webgpu",),
    "gpu_invoke_loop_times": ("1", "-1"),
}
_OTHERS_DELEGATES = (
    *("nnapi_", "disable_nnapi", "hexagon_", "coreml_", "ynnpack_"),
    *("qualcomm_", "mediatek_", "google_tensor_", "intel_openvino_", "samsung_"),
)
# What these ask for is always done here, or concerns only benchmark_model's own printing.
_NEEDLESS = {"report_peak_memory_footprint", "allow_dynamic_profiling_buffer_increase", "use_cpu"}
_NEEDLESS_VALUES = {
    "memory_footprint_check_interval_ms",
    "max_profiling_buffer_entries",
    "benchmark_name",
    "output_prefix",
    "alloc_type_display_length",
    "tensor_name_display_length",
    "tensor_type_display_length",
}


class BenchmarkCommand(click.Command):
    """Takes `_` for `-`, and a switch bare or with a value, after `=` or a space."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, args if ctx.resilient_parsing else self._plain(args))

    def _plain(self, args: list[str]) -> list[str]:
        known = {
            _key(spelling): (spelling, option)
            for option in self.params
            if isinstance(option, click.Option)
            for spelling in option.opts
        }
        plain, rest = [], list(args)
        while rest and rest[0] != "--":
            word = rest.pop(0)
            name, equals, text = word.partition("=")
            key, value = _key(name), text if equals else None
            if not word.startswith("--"):
                plain.append(word)
            elif key in known and known[key][1].is_flag:
                spelling, option = known[key]
                plain += [spelling] if _truth(name, value, rest) else option.secondary_opts[:1]
            elif key in known:
                plain.append(known[key][0] + equals + text)
            elif not _dismissed(name, value, rest):
                plain.append(word.replace("_", "-") if key.startswith("no_") else word)
        return plain + rest


def _key(spelling: str) -> str:
    return spelling.removeprefix("--").replace("-", "_")


def _truth(name: str, value: str | None, rest: list[str]) -> bool:
    """Only a word for true or false is taken from `rest`, so a model's path stays there."""
    if value is None:
        return _TRUTHS[rest.pop(0).lower()] if rest and rest[0].lower() in _TRUTHS else True
    if value.lower() not in _TRUTHS:
        raise UnseamError(f"{name} is true, false, 1 or 0, not {value!r}.")
    return _TRUTHS[value.lower()]


def _dismissed(name: str, value: str | None, rest: list[str]) -> bool:
    """Whether it is one of benchmark_model's flags, and asks for nothing that is not so anyway."""
    key = _key(name)
    if key in _NEEDLESS or key in _NOT_HERE:
        cause = _NOT_HERE.get(key) if _truth(name, value, rest) else None
    elif key in _ALWAYS_ON:
        cause = None if _truth(name, value, rest) else _ALWAYS_ON[key]
    elif key in _NEEDLESS_VALUES or key in _VALUES_NOT_HERE:
        value = rest.pop(0) if value is None and rest else value
        is_default = not value or value in _DEFAULTS.get(key, ("0",))
        cause = None if is_default else _VALUES_NOT_HERE.get(key)
    elif key.startswith(_OTHERS_DELEGATES):
        cause = "its delegate does not run here"
    else:
        return False
    if cause:
        raise UnseamError(f"{name} cannot work here: {cause}.")
    return True


def layer_shapes(names: str | None, shapes: str | None) -> dict[str, list[int]]:
    """`--input_layer=a,b --input_layer_shape=1,8:1,4`"""
    if not shapes:
        return {}
    layers, sizes = names.split(",") if names else [], shapes.split(":")
    if len(layers) != len(sizes) and (layers or len(sizes) > 1):
        raise UnseamError(
            f"--input_layer names {len(layers)} inputs, and --input_layer_shape has {len(sizes)}."
        )
    return parse_shapes(tuple(map("{}={}".format, layers or [""], sizes)))


def layer_ranges(text: str | None) -> dict[str, tuple[int, int]]:
    """`a,0,9:b,1,2`. A name may hold a colon too."""
    ranges, rest = {}, text or ""
    while rest:
        match = re.match(r"([^,]+),(-?\d{1,18}),(-?\d{1,18})(?::|\Z)", rest, re.A)
        if not match:
            raise UnseamError(
                f"{text!r} is not a list of ranges; write NAME,LOW,HIGH:NAME,LOW,HIGH."
            )
        ranges[match[1]], rest = (int(match[2]), int(match[3])), rest[match.end() :]
    return ranges


def layer_files(text: str) -> dict[str, Path]:
    """`a:a.bin,b:b.bin`. A colon in a name is doubled."""
    files = {}
    for item in text.split(","):
        match = re.fullmatch(r"((?:[^:]|::)+):(?!:)(.+)", item)
        if not match:
            raise UnseamError(f"{item!r} does not name an input and a file; write NAME:FILE.")
        files[match[1].replace("::", ":")] = Path(match[2])
    return files


def delegate_options(text: str | None) -> dict[str, str]:
    """`key:value;key:value`"""
    items = [item.partition(":") for item in (text or "").split(";") if item]
    if not all(key and colon for key, colon, _ in items):
        raise UnseamError(f"{text!r} is not a list of options; write KEY:VALUE;KEY:VALUE.")
    return {key: value for key, _, value in items}


def numbers(flag: str, text: str) -> list[int]:
    """`0,2` or `4-7`"""
    found: list[int] = []
    for item in text.split(","):
        match = re.fullmatch(r"\s*(\d{1,4})(?:-(\d{1,4}))?\s*", item, re.A)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not span:
            raise UnseamError(f"{flag} is {text!r}; give numbers such as 2, or 1,3, or 0-3.")
        found += span
    return found
