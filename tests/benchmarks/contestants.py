"""The engines under test. Each gives rates, in tokens per second, for parts of a workload."""

import hashlib
import json
import random
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Collection
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Protocol

from benchmarks import llama_peer
from benchmarks.machine import output_of, run_program
from benchmarks.table import DECODE, PREFILL, START, START_CONTEXT, Workload

WARM_UP_TOKENS = 8

Rates = dict[str, float]


class Contestant(Protocol):
    name: str
    description: str

    def measure(self, file: Path, work: Workload, parts: Collection[str]) -> Rates:
        """Leaves out the parts that the engine has no way to time."""

    def release(self) -> None:
        """Frees what it keeps from round to round."""


class Tenon:
    name = "Tenon"

    def __init__(self, program: Path, threads: int) -> None:
        self._program = program
        self._flags = [f"--threads={threads}", "--kv-type=f16"]
        code = hashlib.sha256()
        for library in sorted(program.parent.parent.glob("lib/**/*.so")):
            code.update(library.read_bytes())
        self.description = f"{output_of(program, '--version').strip()}, {code.hexdigest()[:8]}"

    def measure(self, file: Path, work: Workload, parts: Collection[str]) -> Rates:
        if START in parts:
            return {START: 1 / self._seconds_to_first_token(file, work)}
        depth = work.depth if DECODE in parts else 0
        sizes = {
            "prompt": work.prompt if PREFILL in parts and not depth else 0,
            "generate": work.generate if DECODE in parts else 0,
            "depth": depth,
            "parallel": work.parallel,
            "repeat": 1,
        }
        flags = [f"--{key}={value}" for key, value in sizes.items()]
        report = json.loads(output_of(self._program, "bench", file, "--json", *flags, *self._flags))
        keys = {PREFILL: "depth" if depth else "prefill", DECODE: "decode"}
        return {part: report[f"{keys[part]}_tokens_per_s"] for part in parts}

    def release(self) -> None:
        pass

    def _seconds_to_first_token(self, file: Path, work: Workload) -> float:
        """From before the process exists. "ab" is one token of a shaped file's vocabulary."""
        command = [str(self._program), "run", str(file), "ab" * work.prompt, "--raw", "--quiet"]
        command += ["--max-tokens=1", "--temperature=0", f"--context={START_CONTEXT}", *self._flags]
        start = time.perf_counter()
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
            assert process.stdout
            process.stdout.read(1)
            seconds = time.perf_counter() - start
            process.stdout.read()
        if process.returncode != 0:
            raise SystemExit(f"{shlex.join(command)} failed")
        return seconds


class LlamaCpp:
    """Keeps its model and its context from round to round, and so warms up only once."""

    name = "llama.cpp"

    def __init__(self, threads: int) -> None:
        self.description = llama_peer.start()
        self._threads = threads
        self._random = random.Random(0)
        self._kept = ExitStack()
        self._context: llama_peer.Context | None = None
        self._vocabulary = 0

    def measure(self, file: Path, work: Workload, parts: Collection[str]) -> Rates:
        if START in parts:
            return {START: 1 / self._seconds_to_first_token(file, work)}
        is_new = self._context is None
        context = self._context = self._context or self._open(file, work)
        rates = {}
        if PREFILL in parts or (work.follows and is_new):
            context.clear()
            rates[PREFILL] = work.prompt / self._seconds(context, self._prompt(work.prompt))
        if DECODE in parts:
            if work.follows:
                context.rewind(work.depth)
            else:
                context.clear()
            # The step that gives the first token belongs to the prompt.
            first, *steps = (self._step(work, work.depth + n) for n in range(work.generate))
            context.run([first])
            rates[DECODE] = len(steps) * work.parallel / self._seconds(context, steps)
        return {part: rates[part] for part in parts}

    def release(self) -> None:
        self._kept.close()
        self._context = None

    def _load(self, file: Path, length: int, sequences: int) -> llama_peer.Context:
        model = self._kept.enter_context(closing(llama_peer.Model(file, self._threads)))
        self._vocabulary = model.vocabulary
        return self._kept.enter_context(model.context(length, sequences))

    def _open(self, file: Path, work: Workload) -> llama_peer.Context:
        context = self._load(file, max(work.prompt, work.depth + work.generate), work.parallel)
        context.run(self._prompt(WARM_UP_TOKENS))
        return context

    def _seconds_to_first_token(self, file: Path, work: Workload) -> float:
        start = time.perf_counter()
        self._load(file, START_CONTEXT, 1).run(self._prompt(work.prompt))
        seconds = time.perf_counter() - start
        self.release()
        return seconds

    def _tokens(self, count: int) -> list[int]:
        return self._random.choices(range(self._vocabulary), k=count)

    def _prompt(self, count: int) -> list[llama_peer.Step]:
        return llama_peer.prompt_steps(self._tokens(count))

    def _step(self, work: Workload, position: int) -> llama_peer.Step:
        tokens = self._tokens(work.parallel)
        return llama_peer.Step([(s, position, token, True) for s, token in enumerate(tokens)])

    @staticmethod
    def _seconds(context: llama_peer.Context, steps: list[llama_peer.Step]) -> float:
        start = time.perf_counter()
        context.run(steps)
        return time.perf_counter() - start


class BenchPrograms:
    """A peer that has a program with llama-bench's flags, and one with llama-batched-bench's.

    The second times a prompt and the reply that follows it in one pass, and runs several sequences.
    It repeats one token, which would flatter a model with experts, so the first does the rest.
    """

    def __init__(self, name: str, single: str, batched: str, threads: int) -> None:
        self.name = name
        self._single, self._batched = self._words(single), self._words(batched)
        commands = self._single, self._batched
        self.description = ", ".join(shlex.join([Path(c[0]).name, *c[1:]]) for c in commands)
        self._flags = ["-t", threads, "-ctk", "f16", "-ctv", "f16", "-ngl", 0]

    def measure(self, file: Path, work: Workload, parts: Collection[str]) -> Rates:
        needs_batched = work.follows or work.parallel > 1
        if START in parts:
            return {}
        prompt = work.prompt if PREFILL in parts or work.follows else 0
        steps = work.generate - 1 if DECODE in parts else 0
        if needs_batched:
            rates = self._run_batched(file, max(prompt, 1), max(steps, 1), work.parallel)
        else:
            rates = self._run_single(file, prompt, steps)
        return {part: rates[part] for part in parts}

    def release(self) -> None:
        pass

    @staticmethod
    def _words(command: str) -> list[str]:
        program, *flags = shlex.split(command)
        if not (found := shutil.which(program)):
            raise SystemExit(f"{program} is not a program")
        return [str(Path(found).resolve()), *flags]

    def _run_single(self, file: Path, prompt: int, steps: int) -> Rates:
        sizes = ["-p", prompt, "-n", steps, "-r", 1]
        output = output_of(*self._single, "-m", file, *self._flags, "-fa", 1, *sizes, "-o", "json")
        # Some builds print notes among the results, so the output is not always JSON.
        rates = re.findall(r'"n_gen": (\d+),.*?"avg_ts": ([\d.]+)', output, re.DOTALL)
        if len(rates) != bool(prompt) + bool(steps):
            raise SystemExit(f"{self._single[0]} gave no rates:\n{output}")
        return {DECODE if int(generated) else PREFILL: float(rate) for generated, rate in rates}

    def _run_batched(self, file: Path, prompt: int, steps: int, sequences: int) -> Rates:
        length = sequences * (prompt + steps)
        sizes = ["-npp", prompt, "-ntg", steps, "-npl", sequences, "-c", length + -length % 256]
        command = [*self._batched, "-m", file.resolve(), *self._flags, "-fa", "on", *sizes]
        with tempfile.TemporaryDirectory() as folder:  # It may leave a log.
            result = run_program(*command, cwd=folder)
        output = result.stdout + result.stderr
        if not (rows := re.findall(r"^\|(?: *[\d.]+ *\|){10}", output, re.MULTILINE)):
            raise SystemExit(f"{self._batched[0]} gave no rates:\n{output}")
        cells = rows[0].strip("|").split("|")
        return {PREFILL: float(cells[5]), DECODE: float(cells[7])}
