"""A container's CPU quota sets the number of threads. The quota is a made-up file, in a mount
namespace that the command has to itself."""

import json
import subprocess

import pytest

ALONE = ["unshare", "--map-root-user", "--mount"]
WITH_QUOTA = 'mount -t tmpfs none /sys/fs/cgroup && echo "$0" >/sys/fs/cgroup/cpu.max && exec "$@"'


def test_threads_follow_the_quota(program, bare_model, monkeypatch):
    monkeypatch.delenv("TENON_THREADS")
    if subprocess.run([*ALONE, "sh", "-c", WITH_QUOTA, "max", "true"]).returncode != 0:
        pytest.skip("user namespaces are not allowed to mount")

    def threads(quota):
        bench = [program, "bench", bare_model, "--json", "--prompt=1", "--generate=0", "--repeat=1"]
        command = [*ALONE, "sh", "-c", WITH_QUOTA, quota, *bench]
        return json.loads(subprocess.check_output(command))["threads"]

    if threads("max 100000") == 1:
        pytest.skip("this CPU has one core")
    assert threads("150000 100000") == 1
