"""Reading a command line that was written for LiteRT's benchmark_model."""

import re
from pathlib import Path

import click

from unseam.cli.options import parse_shapes
from unseam.errors import UnseamError

_TRUTHS = {"true": True, "1": True, "false": False, "0": False}

_NOT_HERE = {
    "use_nnapi": "NNAPI is Android's; `unseam check -t nnapi` predicts what it takes",
    "use_hexagon": "Hexagon needs a phone; `unseam check -t hexagon` predicts what it takes",
    "use_coreml": "LiteRT for Python has no Core ML delegate; `unseam check -t coreml` predicts it",
    "use_ynnpack": "LiteRT's Python interpreter cannot select it",
    "allow_fp16": "LiteRT's Python interpreter cannot set it; a GPU uses float16 by default",
    "xnnpack_force_fp16": "LiteRT's Python interpreter cannot set it",
    "use_caching": "LiteRT's Python interpreter cannot set it",
    "release_dynamic_tensors": "LiteRT's Python interpreter cannot set it",
    "disable_delegate_clustering": "bench does not set it",
    "dry_run": "load and compile times are always shown apart",
    "list_signatures": "a wrong --signature is answered with the model's own",
    "print_preinvoke_state": "`unseam check -v` lists where each op runs",
    "print_postinvoke_state": "`unseam check -v` lists where each op runs",
    "export_model_runtime_info": "`unseam check --format json` has where each op runs",
}
_VALUES_NOT_HERE = {
    "min_nodes_per_partition": "`unseam compile --min-size` does that, and bench takes the bundle",
    "first_delegate_node_index": "`unseam compile --pin` places ops, and bench takes the bundle",
    "last_delegate_node_index": "`unseam compile --pin` places ops, and bench takes the bundle",
    "optimize_memory_for_large_tensors": "LiteRT's Python interpreter cannot set it",
    "xnnpack_weight_cache_file_path": "LiteRT's Python interpreter cannot set it",
    "delegate_serialize_dir": "LiteRT's Python binding cannot set it",
    "delegate_serialize_token": "LiteRT's Python binding cannot set it",
    "gpu_backend": "LiteRT for Python has only its WebGPU accelerator",
    "op_profiling_output_file": "--format json -o FILE writes every op's time",
    "profiling_output_csv_file": "--format json -o FILE writes every op's time",
    "result_file_path": "--format json -o FILE writes the result",
    "output_filepath": "`unseam run -o FILE` writes the outputs",
}
# What these ask for is always done here, or concerns only benchmark_model's own printing.
_NEEDLESS = {"report_peak_memory_footprint", "allow_dynamic_profiling_buffer_increase"}
_NEEDLESS_VALUES = {
    "memory_footprint_check_interval_ms",
    "max_profiling_buffer_entries",
    "benchmark_name",
    "output_prefix",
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
    elif key in _NEEDLESS_VALUES or key in _VALUES_NOT_HERE:
        value = rest.pop(0) if value is None and rest else value
        is_default = not value or (value == "0" and key != "last_delegate_node_index")
        cause = None if is_default else _VALUES_NOT_HERE.get(key)
    elif key.startswith(("nnapi_", "disable_nnapi", "hexagon_", "coreml_")):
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
