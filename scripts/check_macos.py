#!/usr/bin/env python3
"""Checks that the host and the portable plugins compile for macOS 13.3 on Apple silicon.

    scripts/check_macos.py [--build FOLDER] [--jobs N] [SOURCE...]

It finds what Apple's C and C++ libraries lack, or have only in a later release. Nothing is linked.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# The CUDA and HIP plugins are for Linux, and tests/plugins/gpu checks Metal's.
TARGETS = re.compile(r"(core|loaders|host|plugins/(cpu|gpu|reference))/")

# The host's dependencies in /usr/include. The rest of that folder is Linux's, and must stay unseen.
THIRD_PARTY = [
    *("boost", "CLI", "fast_float", "fmt", "hwloc", "hwloc.h", "nlohmann", "openssl", "pcre2.h"),
    *("prometheus", "spdlog", "toml++", "utf8proc.h", "*-linux-gnu/curl", "*-linux-gnu/hwloc"),
    *("*-linux-gnu/openssl", "libexif", "webp", "png*.h", "jpeglib.h", "jerror.h", "jmorecfg.h"),
    "*-linux-gnu/jconfig.h",
]

# It needs macOS 26, so a check that accepts it is blind.
CANARY = (
    "#include <charconv>\nvoid parse(char* text, double x) { std::from_chars(text, text, x); }\n"
)


def compiler(scratch: Path) -> list[str]:
    """The command, with links to the third-party headers made under `scratch`."""
    for header in (path for name in THIRD_PARTY for path in Path("/usr/include").glob(name)):
        link = scratch / header.relative_to("/usr/include")
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(header)
    zig = Path(subprocess.check_output([ROOT / "scripts/zig.sh"], text=True).strip())
    own = ["libcxx/include", "libcxxabi/include", "include", "libc/include/any-darwin-any"]
    folders = [*(zig / "lib" / name for name in own), scratch, *scratch.glob("*-linux-gnu")]
    # zig's copy of libc++ has no __config_site.
    switches = ["THREADS", "MONOTONIC_CLOCK", "TERMINAL", "FILESYSTEM", "RANDOM_DEVICE"]
    switches += ["LOCALIZATION", "UNICODE", "WIDE_CHARACTERS", "VENDOR_AVAILABILITY_ANNOTATIONS"]
    return [
        *(str(zig / "zig"), "clang", "--target=arm64-apple-macos13.3", "-fsyntax-only"),
        *("-xc++", "-std=c++20", "-nostdinc", "-Werror=unguarded-availability"),
        # Apple's math.h asks float.h for INFINITY and NAN alone, but libc++'s guard lets float.h
        # be read only once. So both parts come first.
        *("-include", "float.h", "-include", "__float_infinity_nan.h"),
        *(f"-isystem{folder}" for folder in folders),
        *(f"-D_LIBCPP_HAS_{name}=1" for name in switches),
        *(
            "-D_LIBCPP_ABI_VERSION=1",
            "-D_LIBCPP_ABI_NAMESPACE=__1",
            "-D_LIBCPP_PSTL_BACKEND_SERIAL",
        ),
        "-D_LIBCPP_HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE",
        "-D_LIBCPP_ASSERTION_SEMANTIC_DEFAULT=_LIBCPP_ASSERTION_SEMANTIC_IGNORE",
    ]


def units(build: Path, wanted: set[Path]) -> dict[Path, list[str]]:
    """The definitions and include folders of each unity batch, or of each wanted source."""
    found: dict[Path, list[str]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file = Path(entry["file"])
        words = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
        words = [word.replace("isa/avx2.hpp", "isa/neon.hpp") for word in words]
        if file.suffix not in (".cpp", ".cxx") or not TARGETS.match(words[words.index("-o") + 1]):
            continue
        flags = [word for word in words if word.startswith(("-D", "-I", "-isystem"))]
        batch = re.findall(r'#include "(/.*)"', file.read_text()) if file.suffix == ".cxx" else []
        sources = wanted & {file, *map(Path, batch)} if wanted else {file}
        found |= dict.fromkeys(sources, flags)
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("sources", nargs="*", type=Path)
    arguments = parser.parse_args()
    wanted = {source.resolve() for source in arguments.sources}
    found = units(arguments.build, wanted)
    if not found or wanted - found.keys():
        parser.error(f"not built for macOS: {', '.join(map(str, wanted - found.keys())) or 'all'}")

    with tempfile.TemporaryDirectory() as scratch:
        command = compiler(Path(scratch))

        def errors_of(source: Path) -> str:
            words = [*command, *found.get(source, []), str(source)]
            result = subprocess.run(words, capture_output=True, text=True)
            return f"{source}:\n{result.stderr}" if result.returncode != 0 else ""

        canary = Path(scratch) / "canary.cpp"
        canary.write_text(CANARY)
        if "is unavailable: introduced in macOS" not in (said := errors_of(canary)):
            sys.exit(f"The compiler does not check availability.\n{said}")
        with ThreadPoolExecutor(arguments.jobs) as pool:
            failures = [errors for errors in pool.map(errors_of, found) if errors]
    print(*failures, f"{len(found) - len(failures)} of {len(found)} compile for macOS", sep="\n")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
