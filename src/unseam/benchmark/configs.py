"""Which configurations are timed: each file on each back end, and what to hold them against."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from unseam.benchmark import placement
from unseam.benchmark.case import BenchCase
from unseam.benchmark.placement import Rebuilt, Uncuttable
from unseam.benchmark.runners import BUNDLE, Launch
from unseam.errors import UnseamError
from unseam.execute.engines import get_backend, probe
from unseam.execute.interface import Part
from unseam.execute.litert import entry_and_outputs
from unseam.plan.solver import Piece

MOST_CONFIGS = 32
"""All are loaded at once, so that they can take turns."""

REBUILT = (
    "LiteRT's Python binding cannot set a delegate's partition cap, so the placement that the"
    " rules predict runs through Unseam's runtime, which adds some microseconds a partition."
)


@dataclass(frozen=True)
class Choices:
    backends: Sequence[str]  # as the user named them, if at all
    use_xnnpack: bool
    threads: int | None
    options: Mapping[str, str]
    cap: int | None

    @property
    def host(self) -> str:
        """What runs the ops that no accelerator takes."""
        return "xnnpack" if self.use_xnnpack else "builtin"

    @property
    def wanted(self) -> Sequence[str]:
        return self.backends or [self.host]

    def without(self, backend: str) -> str:
        """The back end that is left when this one is switched off."""
        return "builtin" if backend in placement.CPU else self.host


@dataclass(eq=False)
class Config:
    case: BenchCase
    backend: str  # `BUNDLE` for one that the user gave
    launch: Launch
    rebuilt: Rebuilt | None = None
    notes: list[str] = field(default_factory=list)
    label: str = ""


def choose_configs(
    groups: Sequence[Sequence[BenchCase]], choices: Choices, compare: bool
) -> list[list[Config]]:
    """For each group of cases that are held against each other."""
    chosen = [_of_group(cases, choices, compare) for cases in groups]
    _label([config for configs in chosen for config in configs])
    return chosen


def _of_group(cases: Sequence[BenchCase], choices: Choices, compare: bool) -> list[Config]:
    """The first is the baseline. One that would be alone is given its delegate's absence."""
    configs: list[Config] = []
    for case in cases:
        if case.bundle:
            configs.append(_of_bundle(case, choices))
        else:
            configs += [_of_model(case, name, choices) for name in choices.wanted]
        if len(configs) > MOST_CONFIGS:
            raise UnseamError(f"at most {MOST_CONFIGS} configurations can be timed in one run.")
    if compare and len(configs) == 1 and configs[0].backend != "builtin":
        only = configs[0]
        configs.insert(0, _on_stock(only.case, choices.without(only.backend), choices))
    return configs


def through_runtime(case: BenchCase, backend: str, pieces: list[Piece], choices: Choices) -> Config:
    rebuilt = placement.rebuild(case, pieces)
    # Our runtime computes in float32 on a GPU, and stock LiteRT in float16.
    options = {"precision": "fp16", **choices.options} if backend == "gpu" else choices.options
    launch = _launch(case, rebuilt.bundle, BUNDLE, choices, options, (backend,))
    return Config(case, backend, launch, rebuilt)


def static_for(backend: str, case: BenchCase) -> BenchCase:
    needs_pinning = case.is_dynamic and not get_backend(backend).resizes
    return case.pinned() if needs_pinning else case


def _of_bundle(case: BenchCase, choices: Choices) -> Config:
    assert case.bundle
    source, plan = case.bundle
    own = [each.backend for each in plan.partitions if ":" not in each.backend]
    named = (*own, *choices.backends)
    launch = _launch(case, source, BUNDLE, choices, choices.options, named)
    config = Config(case, BUNDLE, launch)
    if choices.backends or choices.cap or not choices.use_xnnpack:
        config.notes.append("A bundle's plan is fixed, so no back end or cap was chosen for it.")
    return config


def _of_model(case: BenchCase, backend: str, choices: Choices) -> Config:
    host = choices.without(backend)
    if backend not in (*placement.CPU, "gpu") and not backend.startswith("delegate:"):
        probe(get_backend(backend))
        case = static_for(backend, case)
        pieces = placement.preferred_pieces(case, backend, host)
        config = through_runtime(case, backend, pieces, choices)
    elif backend == "gpu" and case.is_resized:
        config = _on_stock(case.pinned(), backend, choices)
    else:
        config = _on_stock(case, backend, choices)
    return _capped(config, choices) if choices.cap and backend != "builtin" else config


def _capped(config: Config, choices: Choices) -> Config:
    case, backend = config.case, config.backend
    host = choices.without(backend)
    try:
        own = placement.delegate_pieces(case, backend, host, None)
        if placement.delegate_pieces(case, backend, host, choices.cap) == own:
            config.notes.append(f"A cap of {choices.cap} changes nothing in its placement.")
            return config
        case = static_for(backend, case)
        pieces = placement.delegate_pieces(case, backend, host, choices.cap)
        config = through_runtime(case, backend, pieces, choices)
    except Uncuttable as cause:
        raise UnseamError(f"cannot cap the partitions of {case.name}: {cause}.") from None
    config.notes.append(REBUILT)
    return config


def _on_stock(case: BenchCase, backend: str, choices: Choices) -> Config:
    source = Part.of(case.model).source
    return Config(case, backend, _launch(case, source, backend, choices, choices.options))


def _launch(
    case: BenchCase,
    source: Path | bytes,
    engine: str,
    choices: Choices,
    options: Mapping[str, str],
    named: tuple[str, ...] = (),
) -> Launch:
    threads = choices.threads or (case.bundle[1].threads if case.bundle else 1)
    return Launch(
        source, engine, case.entry == 0, entry_and_outputs(case.model, case.graph),
        case.signature if case.model.signatures else None, case.samples, threads, dict(options),
        choices.use_xnnpack, named,
    )  # fmt: skip


def _label(configs: Sequence[Config]) -> None:
    """As short as tells them apart."""
    paths = {each.case.name for each in configs}
    is_enough = len({Path(path).name for path in paths}) == len(paths)
    seen: Counter[str] = Counter()
    for each in configs:
        name = Path(each.case.name).name if is_enough else each.case.name
        kind, _, library = each.backend.partition(":")
        where = Path(library.partition("?")[0]).name or kind
        if each.backend == BUNDLE:
            label = name
        elif each.case.bundle:
            label = f"its original on {where}"
        else:
            label = where if len(paths) == 1 and len(configs) > 1 else f"{name} on {where}"
        seen[label] += 1
        each.label = label if seen[label] == 1 else f"{label} ({seen[label]})"
