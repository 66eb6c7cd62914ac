"""A machine of its own for each test: an installation, a home and a current folder."""

import json
import os
import shutil
import subprocess
import tomllib
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile

import pytest


@dataclass
class Result:
    stdout: str
    stderr: str

    def __getitem__(self, kind):
        """What follows `kind` on each line that begins with it."""
        lines = (line.partition("\t") for line in self.stdout.splitlines())
        return [rest for first, _, rest in lines if first == kind]


class Site:
    def __init__(self, root, build_dir):
        self.root, self.build_dir = root, build_dir
        self.bundled = root / "lib/tenon/plugins"
        self.user = root / "home/.local/share/tenon/plugins"
        self.system = root / "system/plugins"
        self.cache = root / "home/.cache/tenon/probes"
        self.current = root / "current"
        self.probe = root / "lib/tenon/tenon-probe"
        self.current.mkdir()
        self.bundled.mkdir(parents=True)
        self.probe.symlink_to(build_dir / "lib/tenon/tenon-probe")
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("XDG_")} | {
            "HOME": str(root / "home"),
            "TENON_PLUGIN_SYSTEM_DIR": str(self.system),
            "ADDER_TRACE": str(root / "trace"),
        }

    def add(self, plugin, folder=None, **changes):
        """Copies a built plugin, with changes to its manifest, whose path it returns."""
        source = self.build_dir / "tests/plugins" / plugin
        if not source.exists():
            source = self.build_dir / "lib/tenon/plugins"
        folder = folder or self.bundled
        folder.mkdir(parents=True, exist_ok=True)
        fields = tomllib.loads((source / f"{plugin}.toml").read_text())
        shutil.copy(source / fields["library"], folder)
        manifest = folder / f"{plugin}.toml"
        manifest.write_text(
            "".join(f"{k} = {json.dumps(v)}\n" for k, v in (fields | changes).items() if v != ())
        )
        return manifest

    def configure(self, text):
        folder = self.root / "home/.config/tenon"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "tenon.toml").write_text(text)

    def command(self, *arguments):
        return [self.build_dir / "tests/bin/plugin_driver", self.root / "lib", *arguments]

    def __call__(self, *arguments, expect=0, prepare=None, **variables):
        done = subprocess.run(
            self.command(*arguments),
            env=self.env | {name: str(value) for name, value in variables.items()},
            cwd=self.current,
            capture_output=True,
            text=True,
            preexec_fn=prepare,
            timeout=300,
        )
        assert done.returncode == expect, done.stderr
        return Result(done.stdout, done.stderr)

    @contextmanager
    def host(self, **variables):
        """A process that lives on, and a function that has it run the model once more."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command, env = self.command("host"), self.env | variables
        with subprocess.Popen(command, env=env, cwd=self.current, **pipes) as process:

            def answer():
                return Result(
                    "".join(takewhile(lambda line: line != "ready\n", process.stdout)), ""
                )

            def run(how="same"):
                print(how, file=process.stdin, flush=True)
                return answer()

            answer()
            yield run
        assert process.returncode == 0

    def refusals(self, **variables):
        """The refusal of each manifest, by its path; "" for a usable plugin."""
        rows = (line.split("\t") for line in self("list", **variables)["plugin"])
        return {self.root / row[4]: row[6] for row in rows}

    def loads(self):
        """The process ids that have loaded a test plugin since the last call, by its name."""
        trace, loads = self.root / "trace", {}
        for line in trace.read_text().splitlines() if trace.exists() else []:
            name, process = line.split()
            loads.setdefault(name, []).append(int(process))
        trace.unlink(missing_ok=True)
        return loads


@pytest.fixture(scope="session")
def probed_site(tmp_path_factory, build_dir):
    site = Site(tmp_path_factory.mktemp("site"), build_dir)
    site("open", site.add("reference"))
    return site


@pytest.fixture
def bare_site(tmp_path, build_dir, probed_site):
    """Its cache has the reference plugin's pass, which takes a second to earn."""
    site = Site(tmp_path, build_dir)
    shutil.copytree(probed_site.cache, site.cache)
    return site


@pytest.fixture
def site(bare_site):
    """The reference plugin stands in for a fast one that every machine can run."""
    bare_site.add("reference", priority=1)
    return bare_site


@pytest.fixture(scope="session")
def right_logits(probed_site):
    logits = [float(logit) for logit in probed_site("run", TENON_BACKEND="reference")["logit"]]
    assert len(set(logits)) > 32
    return pytest.approx(logits, abs=1e-5)


@pytest.fixture
def computes(right_logits):
    """Checks that a run gave the right logits, on just these devices."""

    def check(result, *devices):
        assert set(result["node"]) == set(devices)
        assert [float(logit) for logit in result["logit"]] == right_logits
        return result

    return check
