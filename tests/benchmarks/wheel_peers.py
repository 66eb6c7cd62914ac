"""The peers that come from PyPI. Each gets the model's shapes in a format of its own."""

import json
import os
import subprocess
from collections.abc import Collection
from pathlib import Path

from benchmarks.contestants import WARM_UP_TOKENS, Rates
from benchmarks.machine import output_of, run_program
from benchmarks.shapes import Shape
from benchmarks.table import DECODE, PREFILL, Model, Workload

WORKER = Path(__file__).with_name("wheel_worker.py")


def _config(shape: Shape) -> str:
    config = {
        "vocab_size": shape.vocabulary,
        "hidden_size": shape.hidden,
        "intermediate_size": shape.ffn,
        "num_hidden_layers": shape.layers,
        "num_attention_heads": shape.heads,
        "num_key_value_heads": shape.kv_heads,
        "head_dim": shape.head_dim,
        "tie_word_embeddings": shape.tied,
        "bos_token_id": 0,
        "eos_token_id": 0,
    }
    return json.dumps(config)


class WheelPeer:
    """Keeps its process from round to round, and so compiles its model only once."""

    def __init__(
        self, name: str, engine: str, formats: dict[str, str], python: Path, threads: int
    ) -> None:
        """`formats` has its own nearest format for each GGUF mix that it takes part in."""
        self.name = name
        package = f"{engine}-genai"
        version = f"from importlib.metadata import version; print(version('{package}'))"
        self.description = f"{package} {output_of(python, '-c', version).strip()}"
        self._command = [str(python), str(WORKER), engine]
        self._formats = formats
        self._threads = threads
        self._worker: subprocess.Popen[str] | None = None

    def file_for(self, model: Model, cache: Path) -> Path | None:
        if not (kind := self._formats.get(model.kind)):
            return None
        folder = cache / f"{model.stem}-{self._command[-1]}.{kind}"
        if not folder.exists():
            partial = folder.with_name(f"{folder.name}.partial")
            run_program(*self._command, "convert", kind, _config(model.shape), partial)
            partial.rename(folder)
        return folder

    def measure(self, file: Path, work: Workload, parts: Collection[str]) -> Rates:
        if not self._worker:
            command = [*self._command, "serve", file.suffix[1:], str(file), str(self._threads)]
            pipe = subprocess.PIPE
            self._worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
            self._times(work.prompt, WARM_UP_TOKENS)
        rates = {}
        if PREFILL in parts:
            rates[PREFILL] = work.prompt / self._times(work.prompt, 1)[0]
        if DECODE in parts:
            rates[DECODE] = (work.generate - 1) / self._times(1, work.generate)[1]
        return rates

    def release(self) -> None:
        if self._worker:
            self._worker.communicate()
        self._worker = None

    def _times(self, prompt: int, reply: int) -> list[float]:
        assert self._worker and self._worker.stdin and self._worker.stdout
        print(prompt, reply, file=self._worker.stdin, flush=True)
        for line in self._worker.stdout:
            if line.startswith("times "):
                return [float(word) for word in line.split()[1:]]
        raise SystemExit(f"{self.name} ended without an answer")


def wheel_peers(python: Path, threads: int) -> list[WheelPeer]:
    os.environ |= {"OPENVINO_TELEMETRY_OPTOUT": "1", "ORT_DISABLE_TELEMETRY": "1"}
    return [
        WheelPeer("OpenVINO", "openvino", {"Q4_K_M": "int4", "BF16": "bf16"}, python, threads),
        WheelPeer("ONNX Runtime", "onnxruntime", {"Q4_K_M": "int4"}, python, threads),
    ]
