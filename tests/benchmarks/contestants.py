"""The engines under test. Each gives a rate in tokens per second for one file and one workload."""

import json
import random
import shlex
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from benchmarks import llama_peer
from benchmarks.machine import output_of

WARM_UP_TOKENS = 32


@dataclass(frozen=True)
class Workload:
    """Either a prompt or a reply, after `depth` tokens that are not timed."""

    title: str
    prompt: int = 0
    generate: int = 0
    depth: int = 0
    parallel: int = 1


class Contestant(Protocol):
    name: str
    description: str

    def measure(self, file: Path, work: Workload) -> float | None:
        """None if the engine has no way to run the workload."""


class Tenon:
    name = "Tenon"

    def __init__(self, program: Path, threads: int) -> None:
        self._command = [program, "bench", "--threads", threads, "--kv-type", "f16", "--json"]
        self.description = output_of(program, "--version").strip()

    def measure(self, file: Path, work: Workload) -> float:
        sizes = [f"--{key}={getattr(work, key)}" for key in ("prompt", "generate", "depth")]
        output = output_of(*self._command, file, *sizes, "--parallel", work.parallel, "--repeat", 1)
        part = "prefill" if work.prompt else "decode"
        return float(json.loads(output)[f"{part}_tokens_per_s"])


class LlamaCpp:
    """Keeps the last file loaded. Like Tenon, it gets a new cache and a short warm-up each time."""

    name = "llama.cpp"

    def __init__(self, threads: int) -> None:
        self.description = llama_peer.start()
        self._threads = threads
        self._random = random.Random(0)
        self._loaded: dict[Path, llama_peer.Model] = {}

    def _load(self, file: Path) -> llama_peer.Model:
        if file not in self._loaded:
            for model in self._loaded.values():
                model.close()
            self._loaded = {file: llama_peer.Model(file, self._threads)}
        return self._loaded[file]

    def measure(self, file: Path, work: Workload) -> float:
        model = self._load(file)

        def prompts(count: int, start: int) -> list[llama_peer.Step]:
            steps = []
            for sequence in range(work.parallel):
                tokens = self._random.choices(range(model.vocabulary), k=count)
                steps += llama_peer.prompt_steps(tokens, sequence=sequence, start=start)
            return steps

        def decode_step(position: int) -> llama_peer.Step:
            tokens = self._random.choices(range(model.vocabulary), k=work.parallel)
            return llama_peer.Step([(s, position, token, True) for s, token in enumerate(tokens)])

        if work.prompt:
            lead, count = work.depth, work.prompt
            timed = prompts(count, lead)
        else:  # The step that gives the first token belongs to the prompt.
            lead, count = work.depth + 1, work.generate - 1
            timed = [decode_step(lead + index) for index in range(count)]

        with model.context(lead + count, work.parallel) as context:
            warm_up = max(WARM_UP_TOKENS // work.parallel, 1)
            context.run([*prompts(warm_up, 0), decode_step(warm_up)])
            context.clear()
            context.run(prompts(lead, 0))
            start = time.perf_counter()
            context.run(timed)
            return count * work.parallel / (time.perf_counter() - start)


class LlamaBench:
    """Any program with llama-bench's flags and JSON. It runs one sequence at a time."""

    def __init__(self, name: str, command: str, threads: int) -> None:
        self.name = name
        self.description = command
        words = [command] if Path(command).exists() else shlex.split(command)
        self._has_depth = "--n-depth" in output_of(*words, "--help")
        self._command = [*words, "-t", threads, "-fa", 1, "-ctk", "f16", "-ctv", "f16", "-ngl", 0]

    def measure(self, file: Path, work: Workload) -> float | None:
        if work.parallel > 1 or (work.depth and not self._has_depth):
            return None
        sizes = [
            "-p",
            work.prompt,
            "-n",
            work.generate,
            *(["-d", work.depth] if work.depth else []),
        ]
        output = output_of(*self._command, "-m", file, *sizes, "-r", 1, "-o", "json")
        (result,) = json.loads(output[output.index("[") :])
        return float(result["avg_ts"])
