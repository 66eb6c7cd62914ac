"""Who may ask, how often, and what a client can learn of the server and of other clients."""

import json
import shutil
import time

import openai
import pytest
from support.protocol import CHAT, COMPLETIONS, chat, content_of, error_of, json_log, metric
from support.server import wait_until

MESSAGES, RESPONSES = "/v1/messages", "/v1/responses"
PAGE = 32


@pytest.fixture(scope="module")
def server(serve_for_module, scripted):
    return serve_for_module(scripted(), "--context", 2048, "--allowed-host", "LLM.example")


@pytest.fixture(scope="module")
def shared(serve_for_module, scripted):
    flags = ["--api-key", "one", "--api-key", "t,wo", "--context", 2048]
    return serve_for_module(scripted(), *flags, "--log-format", "json", api_key="overridden")


# ---- Host names


@pytest.mark.parametrize(
    "route",
    [
        *(f"GET {path}" for path in ("/", "/health", "/status", "/metrics", "/v1/models", "/none")),
        *(f"POST {path}" for path in (CHAT, MESSAGES, "/v1/embeddings", "/v1/systemone")),
        f"OPTIONS {CHAT}",
    ],
)
def test_a_foreign_host_is_refused_on_every_route(server, route):
    headers = {"Host": "other.example:8080", "Origin": "http://other.example:8080"}
    response = server.request(*route.split(), chat(), headers)
    assert response.status == 403 and "--allowed-host" in response.text


def test_the_names_that_are_the_servers_own(server):
    def status(host):
        return server.request(
            "POST", CHAT, chat(), {"Host": host, "Origin": f"http://{host}"}
        ).status

    own = ["localhost", "LocalHost.:1", "a.localhost", "10.0.0.1:80", "[::1]:80", "llm.example:443"]
    foreign = ["localhost.a.example", "127.0.0.1.a.example", "a.llm.example", "xlocalhost", "nas"]
    assert {status(host) for host in own} == {200}
    assert {status(host) for host in foreign} == {403}


def test_with_a_key_any_name_will_do(shared):
    headers = {"Host": "other.example", "X-API-Key": "one"}
    assert shared.request("GET", "/status", headers=headers).status == 200


# ---- Paths


def test_clients_see_no_paths_and_the_log_does(serve, scripted, tmp_path):
    folder = tmp_path / "private place" / "of secret things"
    damage = {
        "config": ("config.json", "{"),
        "weights": ("model.safetensors", "junk"),
        "tokenizer": ("tokenizer.json", '{"model": {"type": "Other"}}'),
        "template": ("chat_template.jinja", "{% if %}"),
    }
    for name, (file, content) in damage.items():
        (shutil.copytree(scripted(), folder / name) / file).write_text(content)
    (folder / "empty.gguf").touch()
    shutil.copytree(scripted(), folder / "gone")
    (folder / "plugins/broken").mkdir(parents=True)
    (folder / "plugins/broken/plugin.toml").write_text("not toml")
    config = folder / "tenon.toml"
    config.write_text(
        'plugins.paths = ["plugins"]\n[[backends.place]]\nlayers = "0"\nbackend = "cpu"\n'
    )
    first = shutil.copytree(scripted(), folder / "secret-tuning")
    server = serve(f"good={first}", "--models-dir", folder, "--config", config)
    shutil.rmtree(folder / "gone")

    failures = [
        server.post(route, chat(model=model, max_tokens=1, stream=stream))
        for model in (*damage, "empty", "gone")
        for route, stream in ((CHAT, False), (MESSAGES, True))
    ]
    assert all(response.status >= 400 for response in failures)
    assert "<path>/config.json" in failures[0].text
    assert "<path>" in json.dumps(server.status()["models"][0]["loaded"]["placement"])
    for response in (*failures, *map(server.get, ("/status", "/v1/models", "/metrics"))):
        for secret in (tmp_path.name, "private", "place/", "things"):
            assert secret not in response.text
    for name in ("config", "weights", "template", "empty.gguf", "gone"):
        assert str(folder / name) in server.log()


def test_a_load_that_blames_a_setting_shows_no_path_either(serve, scripted, tmp_path):
    draft = shutil.copytree(scripted(), tmp_path / "draft")
    model = shutil.copytree(draft, tmp_path / "model")
    server = serve(model, "--draft-model", draft, "--unload-after", 0.01)
    wait_until(lambda: server.status()["models"][0]["state"] == "unloaded")
    tokenizer = json.loads((draft / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    vocabulary["a"], vocabulary["b"] = vocabulary["b"], vocabulary["a"]
    (draft / "tokenizer.json").write_text(json.dumps(tokenizer))

    message = error_of(server.post(CHAT, chat()), 503, "model_load_failed")
    for shown in (message, server.status()["models"][0]["error"]):
        assert "<path> cannot draft for <path>:" in shown
    assert f"cannot draft for {model}" in server.log()


# ---- Keys


def test_each_key_is_accepted_and_logged_by_its_number(shared):
    def status(key):
        return shared.request(
            "GET", "/v1/models", headers={"Authorization": f"Bearer {key}"}
        ).status

    assert [status(key) for key in ("one", "t,wo", "t", "overridden")] == [200, 200, 401, 401]
    assert [entry.get("key") for entry in json_log(shared, "request")[-4:]] == [1, 2, None, None]


def test_keys_in_a_file_and_in_the_variable(serve, scripted, tmp_path):
    def accepted(server):
        answers = {key: server.request("GET", "/status", None, {"X-API-Key": key}) for key in keys}
        return [key for key, response in answers.items() if response.status == 200]

    keys = ["a", "b", "a,b", "c"]
    (tmp_path / "keys.toml").write_text('server.api_key = ["a", "b"]')
    flags = [scripted(), "--config", tmp_path / "keys.toml"]
    assert accepted(serve(*flags)) == ["a", "b"]
    assert accepted(serve(*flags, api_key="a,b")) == ["a,b"]
    assert accepted(serve(*flags, api_key="b\nc")) == ["b", "c"]


def test_the_rate_of_each_key_is_limited(serve, scripted):
    def ask(key):
        return server.request("POST", CHAT, chat(), {"X-API-Key": key})

    server = serve(scripted(), "--max-requests-per-minute", 1, api_key="a\nb")
    start = time.monotonic()
    assert content_of(ask("a")) == "abc"
    refused = ask("a")
    assert "--max-requests-per-minute" in error_of(refused, 429, "rate_limit_exceeded")
    assert 60 - (time.monotonic() - start) <= int(refused.headers["Retry-After"]) <= 60
    assert content_of(ask("b")) == "abc"
    assert server.request("GET", "/status", headers={"X-API-Key": "a"}).status == 200


def test_a_client_that_waits_as_it_is_told_gets_in(serve, scripted):
    server = serve(scripted(), "--max-requests-per-minute", 30)
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=1)
    served = 0
    while metric(server, "tenon_requests_total", status="429") < 2:
        client.chat.completions.create(model="tiny", **chat())
        served += 1
    assert served >= 32


# ---- The prefix cache


def cached_tokens(server, route, body, headers=None):
    response = server.request("POST", route, body, headers)
    assert response.status == 200, response.text
    usage = response.json()["usage"]
    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details")
    return details["cached_tokens"] if details else usage["cache_read_input_tokens"]


def test_each_key_and_salt_has_a_cache_of_its_own(shared):
    def cached(key, **fields):
        body = {"prompt": "s" * 100, "max_tokens": 1, **fields}
        return cached_tokens(shared, COMPLETIONS, body, {"X-API-Key": key})

    scopes = [(key, salt) for key in ("one", "t,wo") for salt in (None, "a", "b")]
    assert [cached(key, cache_salt=salt) for key, salt in scopes] == [0] * 6
    assert [cached(key, cache_salt=salt) for key, salt in scopes] == [3 * PAGE] * 6


def conversation(route, system, text):
    if route == RESPONSES:
        return {"instructions": system, "input": text}
    if route == MESSAGES:
        return chat(text, system=system, max_tokens=1)
    return {"messages": [{"role": "system", "content": system}, *chat(text)["messages"]]}


@pytest.mark.parametrize(
    ("route", "field"),
    [(CHAT, "user"), (CHAT, "safety_identifier"), (RESPONSES, "user"), (MESSAGES, "metadata")],
)
def test_end_users_share_only_the_system_prompt(server, route, field):
    def cached(user):
        name = {"user_id": user} if field == "metadata" else user
        body = conversation(route, f"{field} {route}".ljust(100), "x" * 200)
        return cached_tokens(server, route, body | {field: name})

    assert cached("ann") < PAGE
    assert [cached(user) for user in ("bob", None, "ann", "bob")] == [96, 96, 288, 288]


def test_end_users_share_tools(server):
    def cached(user):
        tool = {"type": "function", "function": {"name": "f", "description": "d" * 500}}
        return cached_tokens(server, CHAT, chat("y" * 200, tools=[tool], user=user, max_tokens=1))

    cached("ann")
    assert 500 < cached("bob") <= cached("ann") - 200 + PAGE


def test_end_users_share_nothing_of_a_completion(server):
    bodies = [{"prompt": "c" * 100, "user": user} for user in ("ann", "bob", "ann")]
    assert [cached_tokens(server, COMPLETIONS, body) for body in bodies] == [0, 0, 96]


@pytest.mark.parametrize(
    "spell",
    [
        lambda device, session: f"user_{device}_account__session_{session}",
        lambda device, session: json.dumps(
            {"device_id": device, "account_uuid": "", "session_id": session}, separators=(",", ":")
        ),
    ],
    ids=["text", "json"],
)
def test_claude_codes_sessions_are_one_end_user(server, spell):
    def cached(*who):
        body = chat("z" * 100, max_tokens=1, metadata={"user_id": spell(*who)})
        return cached_tokens(server, MESSAGES, body)

    assert [cached("ann", "1"), cached("ann", "2"), cached("bob", "1")] == [0, 96, 0]


def test_codexs_conversations_share_the_cache(server):
    bodies = [{"input": "k" * 100, "prompt_cache_key": key} for key in "12"]
    assert [cached_tokens(server, RESPONSES, body) for body in bodies] == [0, 96]
