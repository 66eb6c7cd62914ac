"""Starts and stops `tenon serve`, for tests and benchmarks. It needs no pytest."""

import http.client
import json
import os
import re
import resource
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import urlsplit

# Seconds. Only what has hung takes this long, even under a sanitizer on a busy machine.
PATIENCE = 300

T = TypeVar("T")


def wait_until(condition: Callable[[], T | None]) -> T:
    """The first true value that `condition` gives."""
    deadline = time.monotonic() + PATIENCE
    pause = 0.005
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(pause)
        pause = min(2 * pause, 0.2)
    return value


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    text: str

    def json(self) -> Any:
        return json.loads(self.text)

    def events(self) -> list[Any]:
        """The data of a stream's events, which must end with [DONE]."""
        *data, last = (line[6:] for line in self.text.split("\n") if line.startswith("data: "))
        assert last == "[DONE]", self.text
        return [json.loads(item) for item in data]


class Server:
    """`tenon serve ARGS...` on a free port of 127.0.0.1. As a context manager, it is stopped at the
    end and must exit with `exit_status`.
    `api_key` is given to the server, and sent by `request`. `launcher` is a command that
    executes the server, such as `nsenter`."""

    def __init__(
        self,
        build_dir: Path,
        *args: object,
        api_key: str | None = None,
        env: Mapping[str, str] | None = None,
        wait: bool = True,
        exit_status: int = 0,
        launcher: Sequence[str] = (),
    ) -> None:
        self.api_key = api_key
        self.exit_status = exit_status
        self.url = ""
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name) / "log"
        variables = {**os.environ, "TENON_PORT": "0", **(env or {})}
        if api_key:
            variables["TENON_API_KEY"] = api_key
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [*launcher, str(build_dir / "bin" / "tenon"), "serve", *map(str, args)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                env=variables,
                text=True,
            )
        self.pid = self.process.pid
        if wait:
            self.wait_until_ready()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def wait_until_started(self) -> None:
        """Until it listens, which is before its first model is ready."""
        self.url = wait_until(lambda: re.search(r'(http://[\d.:]+)[" ]', self.log()))[1]

    def wait_until_ready(self) -> None:
        output = self.process.stdout
        assert output is not None
        line = output.readline() if select.select([output], [], [], PATIENCE)[0] else ""
        if not line.startswith("listening on "):
            self.process.kill()
            raise AssertionError(f"no start, exit {self.process.wait()}: {self.log()}")
        self.url = line.split()[-1]

    @property
    def address(self) -> tuple[str, int]:
        parts = urlsplit(self.url)
        assert parts.hostname and parts.port
        return parts.hostname, parts.port

    def log(self) -> str:
        """The standard error so far."""
        return self._log.read_text()

    def stop(self) -> None:
        """Sends SIGTERM, unless it has exited already, and checks its exit status."""
        self.process.send_signal(signal.SIGTERM)
        try:
            self.process.communicate(timeout=PATIENCE)
        finally:
            self.process.kill()
        status = self.process.returncode
        assert status == self.exit_status, f"exit {status}: {self.log()}"

    def send(
        self, method: str, path: str, body: Any = None, headers: Mapping[str, str] | None = None
    ) -> http.client.HTTPConnection:
        """Sends a request on a new connection, and does not wait. A body that is not bytes goes as
        JSON. `headers` replace the API key."""
        if headers is None:
            headers = {"Authorization": f"Bearer {self.api_key}"} if self.api_key else {}
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body).encode()
        connection = http.client.HTTPConnection(*self.address, timeout=PATIENCE)
        connection.request(method, path, body, headers)
        return connection

    def request(
        self, method: str, path: str, body: Any = None, headers: Mapping[str, str] | None = None
    ) -> Response:
        return receive(self.send(method, path, body, headers))

    def get(self, path: str) -> Response:
        return self.request("GET", path)

    def post(self, path: str, body: Any) -> Response:
        return self.request("POST", path, body)

    @contextmanager
    def processor_time(self, seconds: int) -> Iterator[None]:
        """The system kills the server if it uses more than this meanwhile."""
        times = Path(f"/proc/{self.pid}/stat").read_text().split()[13:15]
        spent = sum(map(int, times)) // os.sysconf("SC_CLK_TCK") + 1
        limit = (spent + seconds, resource.RLIM_INFINITY)
        before = resource.prlimit(self.pid, resource.RLIMIT_CPU, limit)
        yield
        resource.prlimit(self.pid, resource.RLIMIT_CPU, before)

    def status(self) -> Any:
        return self.get("/status").json()


def receive(connection: http.client.HTTPConnection) -> Response:
    """Reads the whole response, and closes the connection."""
    try:
        response = connection.getresponse()
        return Response(response.status, response.headers, response.read().decode())
    finally:
        connection.close()
