"""An Ollama of the tests' own, which converts folders as `ollama create` does."""

import contextlib
import json
import os
import socket
import subprocess

from support.server import wait_until


class Ollama:
    def __init__(self, program, home, port):
        self.program, self.home = program, home
        settings = {"HOME": str(home), "OLLAMA_MODELS": str(home / "models")}
        settings |= {"OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}
        self.environment = {"PATH": os.environ["PATH"]} | settings

    def run(self, *words):
        command = [self.program, *words]
        return subprocess.run(command, env=self.environment, capture_output=True, text=True)

    def convert(self, folder):
        """The blob that holds the model, or None if this version cannot convert it."""
        (self.home / "Modelfile").write_text(f"FROM {folder}\n")
        result = self.run("create", "tiny", "-f", self.home / "Modelfile")
        if "unsupported architecture" in result.stderr:
            return None
        assert result.returncode == 0, result.stderr[-500:]
        [manifest] = self.home.glob("models/manifests/*/library/tiny/latest")
        layers = json.loads(manifest.read_text())["layers"]
        [digest] = [each["digest"] for each in layers if each["mediaType"].endswith(".model")]
        return self.home / "models/blobs" / digest.replace(":", "-")


@contextlib.contextmanager
def running_ollama(program, home):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        ollama = Ollama(program, home, unused.getsockname()[1])
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([program, "serve"], env=ollama.environment, **quiet) as server:
        try:
            wait_until(lambda: ollama.run("list").returncode == 0)
            yield ollama
        finally:
            server.terminate()
