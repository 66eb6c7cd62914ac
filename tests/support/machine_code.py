"""Finds the loops in an x86-64 library, and asks llvm-mca how long they take."""

import re
import subprocess
from dataclasses import dataclass


@dataclass
class Loop:
    function: str
    instructions: list[str]  # Without the jumps.

    def count(self, pattern):
        return sum(bool(re.search(pattern, each)) for each in self.instructions)


def inner_loops(library):
    """The loops that have no other loop inside them, except one that only prefetches."""
    command = ["objdump", "--disassemble", "--demangle", "--no-show-raw-insn", library]
    listing = subprocess.check_output(command, text=True)
    for function, body in re.findall(r"^\w+ <(.*)>:\n((?:.+\n)+)", listing, re.MULTILINE):
        code = {int(at, 16): text for at, text in re.findall(r"(\w+):\t([^#<\n]*)", body)}
        previous_end = -1
        for end, text in code.items():
            jump = re.match(r"j(?!mp)\w+ +(\w+)", text)
            if not jump or not min(code) <= (start := int(jump[1], 16)) < end:
                continue
            inside = [code[at] for at in code if start <= at < end]
            loop = Loop(function, [each for each in inside if not each.startswith("j")])
            if loop.count("^prefetch") and not loop.count(r"mm\d"):
                continue
            if start > previous_end and not loop.count("^ret"):
                yield loop
            previous_end = end


def _simulate(instructions, cpu, figure):
    source = "\n".join(instructions)
    report = subprocess.check_output(["llvm-mca-22", f"-mcpu={cpu}"], input=source, text=True)
    return float(re.search(rf"{figure}: +([\d.]+)", report)[1])


def share_of_peak(loop, mnemonic, cpu):
    """How often the loop issues an instruction, against a loop of nothing else."""
    one = _simulate([f"{mnemonic} %zmm0, %zmm1, %zmm2"], cpu, "Block RThroughput")
    cycles = _simulate(loop.instructions, cpu, "Total Cycles") / 100  # It runs 100 iterations.
    return loop.count(f"^{mnemonic}") * one / cycles
