"""How new a runtime a fixed model may need, and what the user is told about it."""

from collections.abc import Collection, Iterator, Sequence

from unseam.ir import Model
from unseam.ir.runtime_versions import Version, runtime_for, runtime_needed, version_text
from unseam.targets import Target


def runtime_at_hand(original: Model, targets: Sequence[Target]) -> Version | None:
    """The newest ops that the app is sure to load: it runs the original, on these targets."""
    known = [target.least_runtime for target in targets if target.least_runtime is not None]
    return max(runtime_needed(original), *known) if known else None


def runtime_notes(
    original: Model, fixed: Model, targets: Sequence[Target], held_back: Collection[str]
) -> Iterator[str]:
    at_hand = runtime_at_hand(original, targets)
    if at_hand is None:
        return
    before, after = runtime_needed(original), runtime_needed(fixed)
    ours = max(targets, key=lambda target: target.least_runtime or ())
    if after > before:
        op = max(fixed.ops(), key=runtime_for)
        was = f", up from {version_text(before)}" if before else ""
        if after > at_hand:
            advice = "Check that the app's runtime is that new."
        elif ours.least_runtime == ours.release.ops:
            advice = f"{ours.release.title} has that."
        else:
            advice = f"{ours.name} needs that anyway."
        yield f"For {op.label}, the file needs TensorFlow Lite {version_text(after)}{was}. {advice}"
    if held_back:
        yield (
            f"To keep the file within TensorFlow Lite {version_text(at_hand)}, these were left out:"
            f" {', '.join(sorted(held_back))}. If the app's runtime is newer, name its release,"
            " as in xnnpack@2.14 or gpu@2.4."
        )
