"""What a client can see of a running server: its metrics, and the exact content of its replies."""

import struct
from collections import defaultdict
from typing import Any

from prometheus_client.parser import text_string_to_metric_families
from support.server import Response, Server, wait_until

# A token's id, with the bits of its logprob and of its likeliest rivals'.
Token = tuple[int, list[str]]


class Metrics:
    """One scrape, as Prometheus's own parser reads it."""

    def __init__(self, server: Server) -> None:
        self.families = list(text_string_to_metric_families(server.get("/metrics").text))
        self._samples = [sample for family in self.families for sample in family.samples]

    def by(self, label: str, name: str, **labels: str) -> dict[str, float]:
        """For each value of `label`, the sum of the samples that have `labels`."""
        sums: dict[str, float] = defaultdict(float)
        for sample in self._samples:
            if sample.name == name and labels.items() <= sample.labels.items():
                sums[sample.labels.get(label, "")] += sample.value
        return dict(sums)

    def total(self, name: str, **labels: str) -> float:
        """A sample that is missing is an error, not a zero."""
        sums = self.by("", name, **labels)
        assert sums, f"there is no metric {name} with {labels}"
        return sums[""]


def wait_until_idle(server: Server) -> None:
    """Until no request is left, and no page is held."""

    def is_idle(model: Any) -> bool:
        loaded = model["loaded"]
        at_work = loaded and (loaded["pages"]["held"] or any(loaded["sequences"].values()))
        return not model["requests"] and not at_work

    wait_until(lambda: all(map(is_idle, server.status()["models"])))


def _logprobs_of(choice: Any) -> list[list[float]]:
    logprobs = choice.get("logprobs") or {"content": []}
    if "content" in logprobs:
        return [
            [each["logprob"] for each in (entry, *entry["top_logprobs"])]
            for entry in logprobs["content"]
        ]
    pairs = zip(logprobs["token_logprobs"], logprobs["top_logprobs"], strict=True)
    return [[chosen, *top.values()] for chosen, top in pairs]


def exact_replies(response: Response) -> list[list[Token]]:
    """Each choice of a request for logprobs and token ids, on either route, streamed or not."""
    assert response.status == 200, response.text
    is_stream = response.headers.get_content_type() == "text/event-stream"
    replies: dict[int, list[Token]] = defaultdict(list)
    for body in response.events() if is_stream else [response.json()]:
        assert "error" not in body, body
        for choice in body["choices"]:
            bits = [[struct.pack(">f", x).hex() for x in row] for row in _logprobs_of(choice)]
            replies[choice["index"]] += zip(choice.get("token_ids") or [], bits, strict=True)
    return [replies[index] for index in range(len(replies))]
