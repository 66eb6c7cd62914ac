"""Runs clang-tidy on the files that it has not already found clean.

A clean result is remembered under a hash of all that it depends on: the tool, its configuration,
the compile commands, and the content of the source and of everything that it includes. The path of
the checkout is left out, so every clone shares the results. Run it from the root of the checkout.
"""

import argparse
import functools
import hashlib
import json
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

TIDY = ["clang-tidy-22", "--quiet", "--extra-arg=-Wno-unknown-warning-option"]
SCAN = ["clang-scan-deps-22", "--format=experimental-full"]
HEADER_SUFFIXES = {".h", ".hpp"}

# tests/plugins/gpu/test_metal.py checks this, with headers that it downloads.
NEEDS_A_MAC = {"plugins/metal/plugin.cpp"}

# The compilation database has the CPU kernels once, with AVX2, Metal's dialect only as a copy, and
# CUDA's instructions only as the emulator's models. These headers are checked alone.
AVX512 = ["-mavx512f", "-mavx512bw", "-mavx512vl"]
AVX512_VNNI = [*AVX512, "-mavx512vnni"]
ARM = ["--target=aarch64-linux-gnu", "-march=armv8.2-a+dotprod+i8mm"]
CUDA = ["-xcuda", "--cuda-device-only", "--cuda-gpu-arch=sm_90a", "-nocudainc", "-nocudalib"]
OWN_FLAGS = {
    "plugins/cpu/formats/tile_kernel.hpp": [
        *AVX512_VNNI,
        *("-Iabi/include", "-Iplugin-api/include"),
        '-DTENON_CPU_ISA="isa/amx.hpp"',
    ],
    "plugins/cpu/isa/amx.hpp": AVX512_VNNI,
    "plugins/cpu/isa/amx_tiles.hpp": AVX512_VNNI,
    "plugins/cpu/isa/avx512.hpp": AVX512,
    "plugins/cpu/isa/avx512_common.hpp": AVX512,
    "plugins/cpu/isa/avx512_vnni.hpp": AVX512_VNNI,
    "plugins/cpu/isa/avx512_vnni_common.hpp": AVX512_VNNI,
    "plugins/cpu/isa/avx512_zen.hpp": AVX512_VNNI,
    "plugins/cpu/isa/avx_vnni.hpp": ["-mavxvnni"],
    "plugins/cpu/isa/i8mm.hpp": ARM,
    "plugins/cpu/isa/neon.hpp": ARM,
    "plugins/cpu/isa/neon_common.hpp": ARM,
    "plugins/cpu/isa/vnni_dot.hpp": ["-mavx2"],
    "plugins/cuda/ptx.hpp": [*CUDA, "-include", "tests/emulators/gpu/shims/ptx_prelude.inc"],
    "plugins/metal/dialect.hpp": ["-Itests/emulators/gpu/shims", "-DTENON_LINT_SPACES"],
    "tests/emulators/amx_model.hpp": AVX512_VNNI,
}


@dataclass
class Unit:
    """A source file, which several targets may compile, each in its own way."""

    commands: list[str] = field(default_factory=list)
    inputs: set[Path] = field(default_factory=set)  # Empty if it could not be preprocessed.


@functools.cache
def resolve(path: str) -> Path:
    return Path(path).resolve()


@functools.cache
def digest(path: Path) -> str:
    """A unity source names the files of its batch by their whole paths."""
    return hashlib.sha256(path.read_bytes().replace(bytes(Path.cwd()), b"<root>")).hexdigest()


@functools.cache
def tool_version() -> str:
    text = subprocess.check_output([TIDY[0], "--version"], text=True)
    return "\n".join(line for line in text.splitlines() if "Host CPU" not in line)


def read_units(build: Path, jobs: int) -> dict[Path, Unit]:
    database = build / "compile_commands.json"
    units: dict[Path, Unit] = defaultdict(Unit)
    for entry in json.loads(database.read_text()):
        units[resolve(entry["file"])].commands.append(entry["command"])
    # The scanner leaves out a file that it fails on, and clang-tidy then says what is wrong.
    scan = subprocess.run(
        [*SCAN, f"--compilation-database={database}", "-j", str(jobs)],
        capture_output=True,
        text=True,
    )
    for scanned in json.loads(scan.stdout)["translation-units"]:
        for command in scanned["commands"]:
            units[resolve(command["input-file"])].inputs.update(map(resolve, command["file-deps"]))
    return dict(units)


def cache_key(source: Path, unit: Unit) -> str:
    root = Path.cwd()
    configs = [folder / ".clang-tidy" for folder in source.parents if folder.is_relative_to(root)]
    files = unit.inputs | {config for config in configs if config.exists()}
    facts = [tool_version(), " ".join(TIDY), *unit.commands]
    facts += [f"{file} {digest(file)}" for file in files]
    portable = sorted(fact.replace(str(root), "<root>") for fact in facts)
    return hashlib.sha256("\n".join(portable).encode()).hexdigest()


def choose_files(files: list[Path], units: dict[Path, Unit]) -> list[Path]:
    """A file is checked through a compiled source that includes it, such as its unity batch. A
    header that none includes is checked alone."""
    files = [file for file in files if str(file.relative_to(Path.cwd())) not in NEEDS_A_MAC]
    chosen = [file for file in files if file in units]
    for file in sorted(set(files) - units.keys(), key=lambda f: (f.suffix in HEADER_SUFFIXES, f)):
        includers = [source for source, unit in units.items() if file in unit.inputs]
        if not set(includers).intersection(chosen):
            chosen.append(includers[0] if includers else file)
    return chosen


def check(file: Path, unit: Unit | None, build: Path, cache: Path) -> str:
    """Returns "cached", "clean" or "failed"."""
    name = file.relative_to(Path.cwd())
    if unit is None and file.suffix not in HEADER_SUFFIXES:
        print(f"{name}: error: not in {build}/compile_commands.json; no target compiles it")
        return "failed"
    stamp = cache / cache_key(file, unit) if unit and unit.inputs else None
    if stamp and stamp.exists():
        return "cached"
    flags = OWN_FLAGS.get(str(name))
    how = ["--", "-std=c++20", f"-I{file.parents[1]}", *flags] if flags else ["-p", str(build)]
    result = subprocess.run([*TIDY, file, *how], capture_output=True, text=True)
    if result.returncode != 0:
        print(f"{name}:\n{result.stdout}{result.stderr}", flush=True)
        return "failed"
    if stamp:
        stamp.touch()
    return "clean"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="holds compile_commands.json")
    parser.add_argument("--cache", type=Path, required=True, help="remembers clean results")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("files", type=resolve, nargs="+")
    args = parser.parse_args()

    args.cache.mkdir(parents=True, exist_ok=True)
    units = read_units(args.build, args.jobs)
    files = choose_files(args.files, units)
    with ThreadPoolExecutor(args.jobs) as pool:
        results = list(pool.map(lambda f: check(f, units.get(f), args.build, args.cache), files))
    counts = (f"{results.count(result)} {result}" for result in ("cached", "clean", "failed"))
    print(f"clang-tidy: {', '.join(counts)}")
    return int("failed" in results)


if __name__ == "__main__":
    sys.exit(main())
