"""Other people's programs at their defaults, run with the lines that docs/server.md gives."""

import json
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from os import mkfifo
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download
from support.protocol import json_log

pytestmark = pytest.mark.full

CLIENTS = Path(sys.prefix) / "clients"
MANUAL = Path(__file__).parents[3] / "docs/server.md"
ADDRESS = "http://127.0.0.1:8080"
LOGGED = ["--log-format", "json", "--log-prompts"]


def example(title):
    return re.search(rf"^### {title}\n\n```\w+\n(.*?)^```", MANUAL.read_text(), re.M | re.S)[1]


def run(command, **options):
    result = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=1800, **options
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


# ---- Coding agents


@contextmanager
def loopback_only():
    """Gives the words that run a command in a network namespace which has only loopback."""
    setup = "PATH=$PATH:/usr/sbin ip link set lo up && echo ready && exec cat"
    command = ["unshare", "--map-root-user", "--net", "sh", "-c", setup]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if holder.stdout.readline() != b"ready\n":
            assert subprocess.run([*command[:3], "true"]).returncode != 0, "ip failed"
            pytest.skip("user namespaces are not allowed")
        yield ["nsenter", f"--target={holder.pid}", "--user", "--net", "--preserve-credentials"]


READ_NOTE = "command -p cat note"  # An empty environment has no PATH.
AGENTS = {
    "Codex CLI": ("codex_cli_bin/bin/codex", "exec_command", {"cmd": READ_NOTE}),
    "Claude Code": ("claude_agent_sdk/_bundled/claude", "Bash", {"command": READ_NOTE}),
}


@pytest.mark.parametrize("agent", AGENTS)
def test_a_coding_agent_finishes_a_turn_with_a_tool_call(make_actor, tmp_path, agent):
    program, tool, arguments = AGENTS[agent]
    home, project = tmp_path / "home", tmp_path / "project"
    home.mkdir()
    run(["git", "init", "--quiet", project])
    mkfifo(project / "note")

    with loopback_only() as isolated:
        actor = make_actor("qwen3", *LOGGED, "--port", 8080, launcher=isolated)

        # The note is a pipe, so the tool waits until the model has its second reply.
        def answer_the_tool():
            with (project / "note").open("w") as note:
                actor.will_reply("It is read.", answer="It says tulip.")
                note.write("tulip-4711\n")

        threading.Thread(target=answer_the_tool, daemon=True).start()
        actor.will_reply("Let me look.", calls=[(tool, arguments)])
        script = f'{Path(program).name}() {{ "{CLIENTS / program}" "$@"; }}\n'
        script += example(agent).replace("=chat", "=actor")
        output = run(
            [*isolated, "env", "-i", f"HOME={home}", "/bin/bash", "-c", script], cwd=project
        )

    assert output.strip() == "It says tulip."
    first, second = (entry for entry in json_log(actor.server, "request") if "body" in entry)
    assert (first["status"], second["status"]) == (200, 200)
    assert "tulip-4711" in second["body"] and "Let me look." in second["body"]
    assert second["cached_tokens"] > 0.9 * first["prompt_tokens"]


# ---- lm-eval

# After the first of these, GPT-2's likeliest token is its end token.
CLOZES = [
    ("This story has been", " updated."),
    ("The capital of France is", " Paris"),
    ("One, two, three,", " four"),
    ("She poured herself a cup of", " gravel"),
]
CHOICES = [
    ("What colour is grass?", ["green", "purple and loud", "a spoon"], 0),
    ("What do bees make?", ["cars", "honey", "écrans"], 1),
    ("What is two plus two?", ["five", "nine", "four"], 2),
]
TASKS = {
    "cloze": (
        [{"text": text, "target": target} for text, target in CLOZES],
        {"output_type": "loglikelihood", "target_delimiter": ""},
        ["acc"],
    ),
    "choice": (
        [{"text": text, "choices": choices, "target": at} for text, choices, at in CHOICES],
        {"output_type": "multiple_choice", "doc_to_choice": "choices"},
        ["acc", "acc_norm"],
    ),
    "rolling": (
        [{"text": "", "target": text + target} for text, target in CLOZES],
        {"output_type": "loglikelihood_rolling"},
        ["bits_per_byte"],
    ),
    "generation": (
        [{"text": text, "target": target} for text, target in CLOZES[1:]],
        {
            "output_type": "generate_until",
            "generation_kwargs": {"until": [",", "\n"], "max_gen_toks": 6, "do_sample": False},
        },
        ["exact_match"],
    ),
}


def write_tasks(folder):
    for name, (rows, fields, metrics) in TASKS.items():
        data = folder / f"{name}.json"
        data.write_text(json.dumps(rows))
        task = {"task": name, "dataset_path": "json", "test_split": "test", **fields}
        task["dataset_kwargs"] = {"data_files": {"test": str(data)}, "cache_dir": str(folder)}
        task |= {"doc_to_text": "text", "doc_to_target": "target"}
        task["metric_list"] = [{"metric": metric} for metric in metrics]
        (folder / f"{name}.yaml").write_text(json.dumps(task))


def evaluate(command, tasks, output):
    """The scores, and the model's answers to each request."""
    words = f'--include_path "{tasks}" --output_path "{output}" --log_samples'
    run(["bash", "-c", f'lm_eval() {{ "{sys.executable}" -m lm_eval "$@" {words}; }}\n{command}'])
    results = json.loads(next(output.rglob("results_*.json")).read_text())["results"]
    scores, answers = {}, {}
    for name, (_, _, metrics) in TASKS.items():
        scores |= {(name, metric): results[name][f"{metric},none"] for metric in metrics}
        lines = next(output.rglob(f"samples_{name}_*")).read_text().splitlines()
        answers[name] = [answer for line in lines for answer in json.loads(line)["filtered_resps"]]
    return scores, answers


@pytest.mark.parametrize(
    ("model", "flags"), [("gpt2_model", ""), ("real_model", "--apply_chat_template")]
)
def test_lm_eval_scores_as_with_transformers(request, serve, tmp_path, monkeypatch, model, flags):
    folder = request.getfixturevalue(model)
    monkeypatch.setenv("PYTHONPATH", str(CLIENTS))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_MODULES_CACHE", str(tmp_path / "modules"))
    (tasks := tmp_path / "tasks").mkdir()
    write_tasks(tasks)
    names = ",".join(TASKS)

    command = example("lm-eval").replace(ADDRESS, serve(f"chat={folder}").url)
    command = re.sub(
        r"(?<=tokenizer=)\S+", f"{folder} {flags}", command.replace("hellaswag", names)
    )
    ours, our_answers = evaluate(command, tasks, tmp_path / "ours")
    command = f"lm_eval run --model hf --model_args pretrained={folder},dtype=float32 --device cpu"
    theirs, their_answers = evaluate(f"{command} --tasks {names} {flags}", tasks, tmp_path / "hf")

    print(ours, theirs, sep="\n")
    assert ours == pytest.approx(theirs, abs=0.01)
    assert our_answers["generation"] == their_answers["generation"]
    for name in ("cloze", "choice"):
        for mine, other in zip(our_answers[name], their_answers[name], strict=True):
            assert (float(mine[0]), mine[1]) == (pytest.approx(float(other[0]), rel=0.01), other[1])


# ---- openai-agents


def test_openai_agents_runs_a_tool_on_a_small_model(serve, monkeypatch):
    patterns = ["*.json", "model.safetensors"]
    folder = snapshot_download("HuggingFaceTB/SmolLM2-360M-Instruct", allow_patterns=patterns)
    server = serve(f"chat={folder}", *LOGGED)
    monkeypatch.setenv("PYTHONPATH", str(CLIENTS))
    program = example("openai-agents").replace(ADDRESS, server.url)
    # The client sends no seed. It succeeded in 39 of 40 runs, so even at 9 in 10, three tries fail
    # once in a thousand.
    for _ in range(3):
        output = run([sys.executable, "-c", program])
        request = json.loads(json_log(server, "request")[-1]["body"])
        if "23" in output and len(request["input"]) > 1:
            break
    assert "23" in output and not {"temperature", "top_p", "tool_choice"} & set(request)
    call, result = request["input"][-2:]
    city = json.loads(call["arguments"])["city"]
    assert (call["name"], city.lower()) == ("get_weather", "rome")
    assert result["output"] == f"It is 23 degrees in {city}."


# ---- Rerankers

AS_JINA = {
    "litellm": lambda program: program.replace("cohere/", "jina_ai/"),
    "LangChain": lambda _: (
        f"""
from langchain_community.document_compressors import jina_rerank
jina_rerank.JINA_API_URL = "{ADDRESS}/v1/rerank"  # It has no option for that.
reranker = jina_rerank.JinaRerank(model="rank", jina_api_key="none")
print([result["index"] for result in reranker.rerank(["A dog ran.", "A cat sat."], "Who sat?")])
"""
    ),
}


@pytest.mark.parametrize("client", AS_JINA)
def test_a_client_reranks_as_with_cohere_and_with_jina(serve, reranker, monkeypatch, client):
    monkeypatch.setenv("PYTHONPATH", str(CLIENTS))
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    with loopback_only() as isolated:
        serve(f"rank={reranker}", "--port", 8080, launcher=isolated)
        for program in (example(client), AS_JINA[client](example(client))):
            assert run([*isolated, sys.executable, "-c", program]).splitlines()[-1] == "[1, 0]"
