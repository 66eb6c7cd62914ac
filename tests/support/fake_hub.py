"""A Hugging Face hub on the loopback interface, which can be told to misbehave.

Like the real one, it lists files in pages, keeps large files on another host to which it redirects,
and answers 401 to a stranger who asks for a repository that is private or does not exist.

    with FakeHub() as hub:
        hub.add("owner/repo", {"config.json": b"{}", "model.safetensors": weights})
        run(env={"HF_ENDPOINT": hub.url})
"""

import hashlib
import json
import re
import threading
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

PAGE_SIZE = 4


def git_id(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def in_lfs(path):
    return path.endswith((".safetensors", ".gguf", ".bin"))


def blob_name(path, content):
    """The name of a file among the cache's blobs."""
    return hashlib.sha256(content).hexdigest() if in_lfs(path) else git_id(content)


def _tree_entry(path, content):
    entry = {"type": "file", "path": path, "size": len(content), "oid": git_id(content)}
    if in_lfs(path):
        oid = blob_name(path, content)
        entry["oid"] = git_id(oid.encode())
        entry["lfs"] = {"oid": oid, "size": len(content), "pointerSize": 134}
    return entry


@dataclass
class Repo:
    files: dict
    tree: list  # What the hub lists. A test may make it lie.
    commit: str
    token: str | None
    gated: bool
    tags: Sequence[str] = ()


@dataclass
class Fault:
    """What goes wrong with one request for a file's content."""

    status: int | None = None
    cut_after: int | None = None  # Closes the connection after this many bytes.
    stall_after: int | None = None  # Falls silent after this many bytes.
    seconds: float = 0  # Sends the content evenly over this time.
    ignore_range: bool = False
    content: bytes | None = None  # Sent in place of the file.
    redirect: bool = False  # To the same address.
    headers: dict | None = None  # Sent with `status`.


@dataclass
class Request:
    method: str
    path: str
    to_storage: bool
    authorization: str | None
    range: str | None


class FakeHub:
    def __init__(self):
        self.repos = {}
        self.requests = []
        self.downloads = []  # The path of each file whose content was asked for.
        self.faults = defaultdict(deque)  # By file path; each is used once.
        self.pages_on_storage = False  # As a mirror does, links further pages to another host.
        self.closing = threading.Event()
        self._servers = [ThreadingHTTPServer(("127.0.0.1", 0), _Handler) for _ in range(2)]
        self.url, self.storage_url = (f"http://127.0.0.1:{s.server_port}" for s in self._servers)

    def add(self, name, files, token=None, gated=False):
        """Makes `files` the new main commit. With a `token`, the repository is private or gated."""
        tree = [_tree_entry(path, content) for path, content in files.items()]
        self.repos[name] = Repo(files, tree, git_id(json.dumps(tree).encode()), token, gated)
        return self.repos[name]

    def __enter__(self):
        for server in self._servers:
            server.hub, server.is_storage = self, server is self._servers[1]
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        for server in self._servers:
            server.shutdown()
            server.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        self.hub = self.server.hub
        url = urlsplit(self.path)
        path = unquote(url.path)
        authorization = self.headers["Authorization"]
        self.hub.requests.append(
            Request(
                self.command, path, self.server.is_storage, authorization, self.headers["Range"]
            )
        )
        route = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)/(\w+)/([^/]+)/?(.*)", url.path)
        if not route:
            return self.refuse(404, "NotFound")
        name, action, revision, file = map(unquote, route.groups())
        repo = self.hub.repos.get(name)
        allowed = repo and (
            self.server.is_storage or not repo.token or authorization == f"Bearer {repo.token}"
        )
        if not repo or not (allowed or repo.gated):
            return self.refuse(404 if authorization else 401, "RepoNotFound")
        if revision not in ("main", repo.commit, *repo.tags):
            return self.refuse(404, "RevisionNotFound")
        if action == "revision":
            siblings = [{"rfilename": path} for path in repo.files]
            return self.send_json({"id": name, "sha": repo.commit, "siblings": siblings})
        if action == "tree":
            return self.send_tree(repo, url, allowed)
        if not allowed:
            return self.refuse(403 if authorization else 401, "GatedRepo")
        return self.resolve(name, repo, file)

    do_HEAD = do_GET

    def send_tree(self, repo, url, allowed):
        start = int(parse_qs(url.query).get("cursor", ["0"])[0])
        page = repo.tree[start : start + PAGE_SIZE]
        if not allowed:
            page = [e | {"lfs": e["lfs"] | {"oid": "*" * 64}} if "lfs" in e else e for e in page]
        headers = {}
        if start + PAGE_SIZE < len(repo.tree):
            host = self.hub.storage_url if self.hub.pages_on_storage else self.hub.url
            headers["Link"] = f'<{host}{url.path}?cursor={start + PAGE_SIZE}>; rel="next"'
        self.send_json(page, headers)

    def resolve(self, name, repo, file):
        if file not in repo.files:
            return self.refuse(404, "EntryNotFound")
        content = repo.files[file]
        etag = f'"{blob_name(file, content)}"'
        headers = {"X-Repo-Commit": repo.commit, "ETag": etag}
        if in_lfs(file) and not self.server.is_storage:
            headers["Location"] = f"{self.hub.storage_url}/{name}/resolve/main/{quote(file)}"
            headers |= {"X-Linked-Etag": etag, "X-Linked-Size": len(content)}
            return self.send(302, b"Found", headers)
        if self.command == "HEAD":
            return self.send(200, content, headers)
        return self.send_content(file, content, headers)

    def send_content(self, file, content, headers):
        self.hub.downloads.append(file)
        fault = self.hub.faults[file].popleft() if self.hub.faults[file] else Fault()
        if fault.status:
            return self.refuse(fault.status, "Planted", fault.headers)
        if fault.redirect:
            return self.send(302, b"", {"Location": self.path})
        content = content if fault.content is None else fault.content
        status, start = 200, 0
        if self.headers["Range"] and not fault.ignore_range:
            status, start = 206, int(re.fullmatch(r"bytes=(\d+)-", self.headers["Range"])[1])
            headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
        limit = fault.cut_after if fault.stall_after is None else fault.stall_after
        self.send(status, content[start:], headers, limit, fault.seconds)
        if fault.stall_after is not None:
            self.hub.closing.wait()
        self.close_connection = limit is not None

    def refuse(self, status, code, headers=None):
        reason = {"X-Error-Code": code, "X-Error-Message": f"{code} error"}
        self.send(status, b"", reason | (headers or {}))

    def send_json(self, value, headers=None):
        self.send(200, json.dumps(value).encode(), headers or {})

    def send(self, status, body, headers, limit=None, seconds=0):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "HEAD":
            return
        body, pieces = body[:limit], 100 if seconds else 1
        for piece in range(pieces):
            self.wfile.write(body[len(body) * piece // pieces : len(body) * (piece + 1) // pieces])
            self.hub.closing.wait(seconds / pieces)
