"""Ties a record to the kernels that it measured, by a hash of their sources."""

import argparse
import hashlib
import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PLUGINS = ["cuda", "hip"]


def kernel_sources(root: Path, plugin: str) -> list[Path]:
    own = ["dialect.hpp", "kernels.*", "entries.hpp", "ptx.hpp", "tuning.hpp", "mma/*"]
    own.append("matrix_cores.hpp")
    patterns = ["gpu/kernels/*", *(f"{plugin}/{pattern}" for pattern in own)]
    found = {path for pattern in patterns for path in (root / "plugins").glob(pattern)}
    return sorted(path for path in found if path.is_file())


def kernel_hash(root: Path, plugin: str) -> str:
    digest = hashlib.sha256()
    for path in kernel_sources(root, plugin):
        digest.update(f"{path.relative_to(root)}\0".encode())
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:16]


def stamp(build: Path) -> None:
    """Prints the commit, and each plugin's hash unless its library is older than its sources."""
    git = ["git", "-C", str(ROOT), "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    commit = subprocess.run(git, stdout=subprocess.PIPE, text=True).stdout.strip() or "unknown"
    hashes = {}
    for plugin in PLUGINS:
        library = build / f"lib/tenon/plugins/libtenon-{plugin}.so"
        if not library.exists():
            print(f"{plugin} is not built.", file=sys.stderr)
        elif library.stat().st_mtime < max(s.stat().st_mtime for s in kernel_sources(ROOT, plugin)):
            print(f"{plugin} is older than its kernels: its record will be stale.", file=sys.stderr)
        else:
            hashes[plugin] = kernel_hash(ROOT, plugin)
    print(json.dumps({"commit": commit, "kernels": hashes}))


def is_current(record: Path) -> bool:
    """Each run that the record holds must have measured today's kernels."""
    lines = [json.loads(text) for text in record.read_text().splitlines()]
    runs = [line for line in lines if line["stage"] == "device"]
    return bool(runs) and all(run["kernels"] == kernel_hash(ROOT, run["plugin"]) for run in runs)


def check(records: list[Path]) -> None:
    records = records or sorted(ROOT.glob("tests/evidence/records/*.jsonl"))
    if not records:
        raise SystemExit("There is no record.")
    stale = [record for record in records if not is_current(record)]
    for record in records:
        print(f"{record.name}: {'stale' if record in stale else 'current'}")
    sys.exit(1 if stale else 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("stamp", help="describe a build").add_argument("build", type=Path)
    checker = commands.add_parser("check", help="exit with 1 if a record is stale")
    checker.add_argument("records", nargs="*", type=Path, help="default: the committed ones")
    args = parser.parse_args()
    if args.command == "stamp":
        stamp(args.build)
    else:
        check(args.records)


if __name__ == "__main__":
    main()
