"""The rows of the speed table: which models run what, and the ratio that Tenon is to reach."""

from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks import memory
from benchmarks.shaped_gguf import write_shaped_gguf
from benchmarks.shapes import F16, MIXES, SHAPES, Cost, Encoding, Mix, Shape, cost

# What can be timed. A rate of starts is one over the time to the first token.
PREFILL, DECODE, START = "prefill", "decode", "start"

# The group of cases in which the peers from PyPI take part too.
WHEELS = "wheels"

START_CONTEXT = 2048
START_PROMPT = 8

# For counting bytes alone: four-bit codes, with a scale and a zero for each group.
_INT4 = Encoding(-1, memory.GROUP, memory.GROUP // 2 + 3)
INT4_CHECKPOINT = Mix(-1, _INT4, _INT4, F16)


@dataclass(frozen=True)
class Model:
    shapes: str
    kind: str  # A GGUF mix, or a quantization of a safetensors checkpoint.
    layers: int | None = None
    vocabulary: int | None = None

    @property
    def shape(self) -> Shape:
        whole = SHAPES[self.shapes]
        layers, vocabulary = self.layers or whole.layers, self.vocabulary or whole.vocabulary
        return replace(whole, layers=layers, vocabulary=vocabulary)

    @property
    def title(self) -> str:
        layers = f", {self.layers} layers" if self.layers else ""
        return f"{self.shapes} {self.kind}{layers}" + (", small head" if self.vocabulary else "")

    @property
    def stem(self) -> str:
        return f"{self.shapes}-{self.shape.layers}-layers-{self.shape.vocabulary}-tokens"

    def written(self, cache: Path) -> Path:
        """Its file or folder, which is made the first time."""
        shape, name = self.shape, f"{self.stem}-{self.kind}"
        path = cache / (f"{name}.gguf" if self.kind in MIXES else name)
        if path.exists():
            return path
        if self.kind in MIXES:
            write_shaped_gguf(shape, MIXES[self.kind], path)
            return path
        partial = cache / f"{name}.partial"
        partial.mkdir(exist_ok=True)
        return memory.write_model(shape, self.kind, partial).rename(path)


@dataclass(frozen=True)
class Workload:
    """A prompt from an empty cache, and a reply that starts afresh or follows the prompt."""

    prompt: int = 512
    generate: int = 64
    follows: bool = False
    parallel: int = 1

    @property
    def depth(self) -> int:
        return self.prompt if self.follows else 0

    def title(self, part: str) -> str:
        if part == START:
            return "start to first token"
        if part == PREFILL:
            return f"prefill {self.prompt}"
        if self.parallel > 1:
            return f"decode, {self.parallel} sequences"
        return f"decode at depth {self.depth}" if self.depth else "decode"


@dataclass(frozen=True)
class Case:
    """Rows that one run of an engine measures together."""

    name: str
    group: str
    model: Model
    work: Workload
    targets: dict[str, float]  # For each part that is timed.
    baseline: Model | None = None  # If set, Tenon on this model takes the place of the peers.

    def cost(self, part: str) -> Cost | None:
        if part == START:
            return None
        shape, mix, work = self.model.shape, MIXES.get(self.model.kind, INT4_CHECKPOINT), self.work
        if part == PREFILL:
            return cost(shape, mix, rows=work.prompt, sequences=1, position=0)
        position = work.depth + work.generate / 2
        return cost(shape, mix, rows=work.parallel, sequences=work.parallel, position=position)

    def with_layers(self, layers: int) -> "Case":
        baseline = self.baseline and replace(self.baseline, layers=layers)
        return replace(self, model=replace(self.model, layers=layers), baseline=baseline)


def _cases() -> list[Case]:
    def both(prefill: float, decode: float) -> dict[str, float]:
        return {PREFILL: prefill, DECODE: decode}

    large, small = Model("qwen3-4b", "Q4_K_M"), Model("qwen3-0.6b", "Q4_K_M")
    usual, brief = Workload(), Workload(generate=32)
    cases = [
        Case("4b", "main", large, Workload(generate=24), both(1.3, 1.2)),
        Case("0.6b", "main", small, usual, both(1.3, 1.2)),
        Case("experts", "main", Model("qwen3-30b-a3b", "Q4_K_M", 12), brief, both(1.3, 1.1)),
        Case("Q8_0", "main", replace(small, kind="Q8_0"), brief, both(1.1, 1.1)),
        Case("long", "context", small, Workload(4096, 32, follows=True), both(1.3, 2.0)),
        Case("parallel", "context", small, Workload(0, 24, parallel=8), {DECODE: 1.4}),
        Case("hybrid", "others", Model("qwen3.5-0.8b", "Q4_K_M"), brief, both(1, 1)),
        Case("lfm2", "newer", Model("lfm2-1.2b", "Q4_K_M"), brief, both(1.5, 1.2)),
        Case("nemotron", "newer", Model("nemotron-h-8b", "Q4_K_M", 10), brief, both(1.5, 1.2)),
        Case("deepseek", "newer", Model("deepseek-v2-lite", "Q4_K_M", 8), brief, both(1.5, 1.2)),
        Case("start", "others", large, Workload(START_PROMPT, 1), {START: 2.0}),
        Case("4b-all", WHEELS, large, Workload(generate=24), both(1.3, 1.35)),
        Case("0.6b-all", WHEELS, small, usual, both(1.3, 1.35)),
        Case("BF16-all", WHEELS, replace(small, kind="BF16"), brief, both(1.1, 1)),
    ]
    types = "Q4_0 Q4_1 Q5_0 Q5_1 Q2_K Q3_K Q5_K Q6_K IQ4_NL IQ4_XS MXFP4 BF16"
    for kind in types.split():
        cases.append(Case(kind, "types", replace(small, kind=kind, layers=8), brief, both(1, 1)))

    # These formats leave the head in F16, where a whole one would be most of a decode step.
    q4_0 = replace(small, kind="Q4_0-F16-head", vocabulary=4096)
    for name, kind in {"AWQ": "AWQ", "GPTQ": "GPTQ-act-order"}.items():
        model = replace(q4_0, kind=kind)
        cases.append(Case(name, "checkpoints", model, usual, both(0.85, 0.85), q4_0))
    return cases


CASES = _cases()
