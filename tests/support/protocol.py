"""What the tests of the server's protocol share: small requests, raw sockets, and its metrics."""

import http.client
import json
import socket

from prometheus_client.parser import text_string_to_metric_families
from support.server import PATIENCE, Response

CHAT = "/v1/chat/completions"
COMPLETIONS = "/v1/completions"


def chat(content="hi", **fields):
    return {"messages": [{"role": "user", "content": content}], "temperature": 0, **fields}


def content_of(response):
    assert response.status == 200, response.text
    return response.json()["choices"][0]["message"]["content"]


def error_of(response, status, code, param=None):
    """Checks the envelope, and gives its message."""
    assert response.status == status, response.text
    assert response.headers["Content-Type"] == "application/json"
    error = response.json()["error"]
    assert error.keys() == {"message", "type", "param", "code"}
    assert (error["code"], error["param"]) == (code, param), error
    return error["message"]


def metric(server, name, **labels):
    """The sum of the samples that have these labels."""
    families = text_string_to_metric_families(server.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def json_log(server, event):
    """Of a server with --log-format json. A line that is still being written is left out."""
    entries = map(json.loads, server.log().split("\n")[:-1])
    return [entry for entry in entries if entry["event"] == event]


def post_bytes(body, path=CHAT, version="1.1", headers=""):
    text = json.dumps(body)
    head = f"POST {path} HTTP/{version}\r\nHost: localhost\r\n{headers}"
    return f"{head}Content-Length: {len(text)}\r\n\r\n{text}".encode()


class Wire:
    """A connection that sends exactly the bytes given."""

    def __init__(self, server, data=b"", receive_buffer=None):
        self.socket = socket.socket()
        self.socket.settimeout(PATIENCE)
        if receive_buffer:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        self.socket.connect(server.address)
        self.file = self.socket.makefile("rb")
        self.send(data)

    def send(self, data):
        self.socket.sendall(data)

    def head(self):
        return int(self.file.readline().split()[1]), http.client.parse_headers(self.file)

    def chunk(self):
        return self.file.read(int(self.file.readline(), 16) + 2)[:-2]

    def chunks(self):
        return b"".join(iter(self.chunk, b""))

    def response(self):
        status, headers = self.head()
        chunked = headers["Transfer-Encoding"] == "chunked"
        body = self.chunks() if chunked else self.file.read(int(headers.get("Content-Length", -1)))
        return Response(status, headers, body.decode())

    def wait_until_closed(self):
        assert self.file.read() == b""
        self.close()

    def close(self):
        self.file.close()
        self.socket.close()
