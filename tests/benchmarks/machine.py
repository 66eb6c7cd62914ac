"""Where things are, what the machine has, and how other programs are run."""

import os
import shlex
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tenon-dev/benchmarks"


def run_program(*command: object, cwd: str | None = None) -> subprocess.CompletedProcess[str]:
    """Ends the script, with the program's own message, unless it succeeds."""
    words = [str(word) for word in command]
    try:
        result = subprocess.run(
            words, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", cwd=cwd
        )
    except OSError as error:
        raise SystemExit(f"cannot run {words[0]}: {error.strerror}") from error
    if result.returncode != 0:
        raise SystemExit(f"{shlex.join(words)[:300]} failed:\n{result.stderr}")
    return result


def output_of(*command: object) -> str:
    return run_program(*command).stdout


def cpu_field(name: str) -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        key, _, value = line.partition(":")
        if key.strip() == name:
            return value.strip()
    return ""


def physical_cores() -> int:
    """Of those that this process may use."""
    files = [
        Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        for cpu in os.sched_getaffinity(0)
    ]
    return len({file.read_text() if file.exists() else file for file in files})
