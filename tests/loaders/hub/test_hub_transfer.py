"""Downloads over a network, and onto a disk, that let us down."""

import random
from pathlib import Path

import pytest
from support.fake_hub import PAGE_SIZE, Fault, blob_name

FILE = "m.gguf"
WEIGHTS = random.Random(0).randbytes(300_000)


@pytest.fixture(autouse=True)
def repo(hub):
    return hub.add("o/r", {FILE: WEIGHTS})


@pytest.fixture
def partial(cache):
    path = cache / "models--o--r/blobs" / f"{blob_name(FILE, WEIGHTS)}.incomplete"
    path.parent.mkdir(parents=True)
    return path


def ranges(hub):
    return [request.range for request in hub.requests if request.to_storage]


def test_progress_rises_and_ends_once(start):
    lines = start("o/r").communicate(timeout=60)[1].splitlines()
    done = [int(line.split()[2]) for line in lines if line.startswith(f"progress: {FILE}")]
    assert done == sorted(done) and done[0] == 0
    assert done.count(len(WEIGHTS)) == 1


def test_resumes_for_as_long_as_it_gets_further(resolve, hub):
    hub.faults[FILE] += [Fault(cut_after=1000)] * 8
    assert resolve("o/r").read_bytes() == WEIGHTS
    assert ranges(hub) == [None] + [f"bytes={n}000-" for n in range(1, 9)]


def test_a_server_that_ignores_ranges(resolve, hub):
    hub.faults[FILE] += [Fault(cut_after=1000), Fault(ignore_range=True)]
    assert resolve("o/r").read_bytes() == WEIGHTS
    assert len(hub.downloads) == 2


def test_passing_errors_are_retried(resolve, hub):
    hub.faults[FILE] += [Fault(status=status) for status in (429, 500, 503)]
    assert resolve("o/r").read_bytes() == WEIGHTS


@pytest.mark.parametrize(
    ("fault", "message", "tries"),
    [
        (Fault(status=503), "HTTP 503", 5),
        (Fault(cut_after=1000, ignore_range=True), "cannot fetch m.gguf of o/r", 6),
        (Fault(status=403), "refuses access to m.gguf", 1),
        (Fault(status=404), "m.gguf of o/r was not found", 1),
        (Fault(content=WEIGHTS[::-1]), "hash", 2),
        (Fault(content=WEIGHTS + b"x"), "more than the 300000 bytes", 1),
        (Fault(redirect=True), "redirects", 10),
    ],
    ids=["busy", "never-further", "forbidden", "missing", "damaged", "long", "circular"],
)
def test_lasting_errors_end_and_leave_no_model(refusal, resolve, hub, fault, message, tries):
    hub.faults[FILE] += [fault] * 20
    assert message in refusal("o/r")
    assert len(hub.downloads) == tries
    assert "HF_HUB_OFFLINE" in refusal("o/r", HF_HUB_OFFLINE=1)
    hub.faults.clear()
    assert resolve("o/r").read_bytes() == WEIGHTS


def test_a_listing_of_too_many_pages(refusal, hub):
    hub.add("o/r", {f"{index}.txt": b"" for index in range(1001 * PAGE_SIZE)})
    assert "the list of files in o/r has no end" in refusal("o/r")
    assert sum("/tree/" in request.path for request in hub.requests) == 1000


def test_small_files_are_checked_too(refusal, hub):
    hub.add("o/r", {"config.json": b"{}", "model.safetensors": WEIGHTS})
    hub.faults["config.json"] += [Fault(content=b"[]")] * 2
    assert "config.json of o/r twice failed to match its hash" in refusal("o/r")


@pytest.mark.parametrize(
    ("left", "requests"),
    [(b"junk", ["bytes=4-", None]), (WEIGHTS, []), (WEIGHTS + b"x", [None])],
    ids=["damaged", "whole", "long"],
)
def test_what_an_earlier_run_left_is_checked(resolve, hub, partial, left, requests):
    partial.write_bytes(left)
    assert resolve("o/r").read_bytes() == WEIGHTS
    assert ranges(hub) == requests
    assert not partial.exists()


def test_a_stalled_transfer_is_resumed(resolve, hub):
    hub.faults[FILE].append(Fault(stall_after=1))
    assert resolve("o/r", HF_HUB_DOWNLOAD_TIMEOUT=1).read_bytes() == WEIGHTS
    assert ranges(hub)[:2] == [None, "bytes=1-"]


@pytest.mark.parametrize("how", ["killed", "cancelled"])
def test_an_interrupted_download_is_not_taken_for_whole(start, resolve, refusal, hub, how):
    hub.faults[FILE].append(Fault(stall_after=5000))
    if how == "killed":
        with start("o/r") as process:
            assert any(line.startswith(f"progress: {FILE} 5000 ") for line in process.stderr)
            process.kill()
    else:
        assert "cancelled" in refusal("o/r", 5000, status=3)
    assert "HF_HUB_OFFLINE" in refusal("o/r", HF_HUB_OFFLINE=1)
    assert resolve("o/r").read_bytes() == WEIGHTS
    assert ranges(hub) == [None, "bytes=5000-"]


@pytest.mark.parametrize("path", ["../m.gguf", "a/../../../../m.gguf", "/m.gguf", "a\0.gguf"])
def test_unsafe_file_names_are_refused(refusal, repo, tmp_path, path):
    repo.tree[0]["path"] = path
    assert "unsafe file name" in refusal("o/r")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("lie", "message"),
    [
        ({"lfs": {"oid": "../x"}}, "no valid hash"),
        ({"size": -1}, "[0].size is -1, but must be"),
        ({"path": 3}, "[0].path is 3, but must be a string"),
        ({"size": 2**55}, "Free some space"),
    ],
)
def test_the_listing_is_checked_before_any_download(refusal, hub, repo, lie, message):
    repo.tree[0] |= lie
    assert message in refusal("o/r")
    assert not hub.downloads


def test_the_commit_is_checked(refusal, repo):
    repo.commit = "../x"
    assert "no valid commit" in refusal("o/r")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_the_disk_fills(refusal, hub, partial):
    partial.symlink_to("/dev/full")
    assert "The disk is full" in refusal("o/r")
    assert len(hub.downloads) == 1


def test_the_cache_cannot_be_made(refusal, tmp_path):
    (tmp_path / "file").touch()
    assert "set HF_HOME" in refusal("o/r", HF_HOME=tmp_path / "file")


@pytest.mark.parametrize("source", ["variable", "file"])
def test_the_token_goes_to_the_endpoint_alone(resolve, hub, cache, source):
    hub.add("o/r", {FILE: WEIGHTS} | {f"{i}.md": b"" for i in range(9)}, token="secret")
    hub.pages_on_storage = True
    cache.parent.mkdir()
    (cache.parent / "token").write_text("secret\n" if source == "file" else "stale")
    assert resolve("o/r", HF_TOKEN="secret" if source == "variable" else "").exists()
    seen = {(request.to_storage, request.authorization) for request in hub.requests}
    assert seen == {(False, "Bearer secret"), (True, None)}


def test_a_token_file_as_windows_saves_it(resolve, refusal, hub, cache):
    hub.add("o/r", {FILE: WEIGHTS}, token="secret")
    cache.parent.mkdir()
    (cache.parent / "token").write_text("secret\r\n", encoding="utf-16")
    assert "token is in UTF-16" in refusal("o/r")
    (cache.parent / "token").write_text("secret\r\n", encoding="utf-8-sig")
    assert resolve("o/r").exists()


@pytest.mark.parametrize("token", ["", "wrong"])
def test_private_missing_and_gated(refusal, hub, token):
    hub.add("o/private", {FILE: WEIGHTS}, token="secret")
    gated = hub.add("o/gated", {FILE: WEIGHTS}, token="secret", gated=True)
    for name in ["o/private", "o/missing"]:
        message = refusal(name, HF_TOKEN=token)
        assert f"{name} was not found" in message and "HF_TOKEN" in message
    advice = f"is gated. Ask for access at {hub.url}/o/gated"
    assert advice in refusal("o/gated", HF_TOKEN=token)
    del gated.tree[0]["lfs"]  # With no hash to hide, the refusal comes with the download.
    assert advice in refusal("o/gated", HF_TOKEN=token)


def test_an_expired_token(refusal, hub):
    hub.faults[FILE].append(Fault(status=401))
    message = refusal("o/r", HF_TOKEN="secret")
    assert "was not accepted" in message and "secret" not in message


@pytest.mark.parametrize(
    ("name", "value"),
    [("HF_ENDPOINT", "no-scheme"), ("HF_TOKEN", "a\nb"), ("HF_HUB_DOWNLOAD_TIMEOUT", "soon")],
)
def test_bad_settings_are_named(refusal, hub, name, value):
    assert name in refusal("o/r", **{name: value})
    assert not hub.requests


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"RateLimit": '"api";r=0;t=1'}, 2),
        ({"ratelimit": '"pages";r=7;t=200, "resolvers"; t=0; r=0'}, 1),
        ({"Retry-After": 1}, 1),
    ],
)
def test_a_rate_limit_is_waited_out(start, hub, headers, seconds):
    hub.faults[FILE].append(Fault(status=429, headers=headers))
    process = start("o/r")
    log = process.communicate(timeout=60)[1]
    assert process.returncode == 0 and f"rate limit is reached, so waiting {seconds} s" in log


def test_a_rate_limit_of_hours_is_an_error_that_gives_the_time(refusal, hub):
    hub.faults[FILE].append(Fault(status=429, headers={"RateLimit": '"api";r=0;t=7199'}))
    message = refusal("o/r")
    assert "Try again in 7200 s" in message and "HF_TOKEN" in message
    assert hub.downloads == [FILE]


@pytest.mark.parametrize("token", ["", "secret"])
def test_an_implicit_token_can_be_withheld(resolve, refusal, hub, cache, token):
    hub.add("o/private", {FILE: WEIGHTS}, token="secret")
    cache.parent.mkdir()
    (cache.parent / "token").write_text("secret")
    variables = {"HF_TOKEN": token, "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}
    assert resolve("o/r", **variables).exists()
    assert "unset HF_HUB_DISABLE_IMPLICIT_TOKEN" in refusal("o/private", **variables)
    assert {request.authorization for request in hub.requests} == {None}
    assert resolve("o/private", **variables | {"HF_HUB_DISABLE_IMPLICIT_TOKEN": "0"}).exists()


def test_a_file_too_large_for_http_works_or_says_what_to_do(resolve, refusal, hub):
    small, large = "m-00001-of-00002.gguf", "m-00002-of-00002.gguf"
    repo = hub.add("o/r", {small: WEIGHTS, large: WEIGHTS * 4})
    hub.faults[large].append(Fault(status=400))
    assert f"`hf download o/r {large} --revision {repo.commit}`" in refusal("o/r")
    assert hub.downloads == [large]
    assert resolve("o/r").with_name(large).read_bytes() == WEIGHTS * 4
