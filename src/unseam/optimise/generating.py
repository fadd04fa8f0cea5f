"""What `fix` asks of a model that generates, beyond single steps: sequences, and its client."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from unseam.compare.unrounded import newly_rounding, unrounded
from unseam.diagnose.generation import Generation
from unseam.diagnose.result import Generated
from unseam.execute import Engine
from unseam.execute.litert_lm import DECODER, LiteRTLM
from unseam.execute.protocol import ON_GPU
from unseam.ir import Model
from unseam.optimise.findings import Findings
from unseam.optimise.result import Measurement


@dataclass
class Generating:
    generation: Generation
    client: LiteRTLM | None  # with the file's other models as they are to be written
    as_read: Model
    _found: dict[tuple[Model, str, Engine], Findings] = field(default_factory=dict)

    def on_cpu(self, model: Model, has_limit: bool) -> Findings:
        findings, original = Findings(), self.generation.model
        if model is not original:
            findings += self._on_stock(model, "xnnpack", has_limit)
        if findings.passed and self.client and (self.client.models or model is not self.as_read):
            is_alike = has_limit and not newly_rounding(model, original)
            findings += self._on_client(model, "xnnpack", is_alike) or Findings()
        return findings + Findings(not_checked=self.generation.not_checked)

    def on_targets(
        self,
        model: Model,
        engines: list[Engine],
        has_limit: bool,
        on_steps: Callable[[list[Engine]], Findings],
    ) -> Findings:
        """`on_steps` runs single steps on stock LiteRT.

        Where LiteRT-LM runs the file, its GPU is the judge, and they only look for what to heal.
        """
        findings = on_steps([engine for engine in engines if engine not in ON_GPU])
        on_gpu = [engine for engine in engines if engine in ON_GPU]
        if not (on_gpu and findings.passed):
            return findings
        usual: Engine = "gpu16" if "gpu16" in engines else "gpu"
        by_client = self._on_client(model, usual, has_limit)
        if by_client and by_client.measurements and by_client.passed:
            return findings + by_client
        findings += (by_client or Findings()) + on_steps(on_gpu)
        return findings + self._on_stock(model, usual, has_limit) if findings.passed else findings

    def _on_stock(self, model: Model, engine: Engine, has_limit: bool) -> Findings:
        def run() -> Generated | None:
            tested = model if engine in ON_GPU else unrounded(model, self.generation.model)
            return self.generation.on_stock(tested, self.generation.cpu.on(engine))

        return self._once((model, "stock", engine), run, has_limit)

    def _on_client(self, model: Model, engine: Engine, has_limit: bool) -> Findings | None:
        """None unless the model is from a `.litertlm`, and LiteRT-LM runs the original."""
        if not (self.client and self.generation.has_client):
            return None
        tested = self.client if model is self.as_read else self.client.with_models({DECODER: model})
        run = partial(self.generation.on_client, tested, self.generation.cpu.on(engine))
        return self._once((model, "client", engine), run, has_limit)

    def _once(
        self, key: tuple[Model, str, Engine], run: Callable[[], Generated | None], has_limit: bool
    ) -> Findings:
        if key not in self._found:
            result = run()
            self._found = {each: own for each, own in self._found.items() if each[0] is key[0]}
            self._found[key] = self._findings(result, key[2], has_limit) if result else Findings()
        return self._found[key]

    def _findings(self, result: Generated, engine: Engine, has_limit: bool) -> Findings:
        what, on_gpu = f"sequences {result.where} against the original", engine in ON_GPU
        if result.is_untestable:
            return Findings(not_checked=[f"Sequences {result.where} ({result.why_not_run})."])
        if result.why_not_run is not None:
            return Findings(
                complaints=[f"the model does not run {result.where}: {result.why_not_run}"]
            )
        measurement = Measurement(
            what,
            result.engine,
            self.generation.generator.decode.side.key,
            result.tokens,
            result.error,
            result.limit if has_limit else None,
            self.generation.cpu.litert.gpu if on_gpu else None,
            "whole" if on_gpu and result.has_text else None,  # or it would not load
            precision=result.precision,
            inputs="generated",
        )
        complaint = f"{what} are off by {result.error:.2g}, limit {result.limit:.2g}"
        return Findings(
            [measurement], complaints=[complaint] * (not measurement.passed), generated=[result]
        )
