"""Questions for /v1/systemone, their prompts, and the gate on their answers."""

import json
import string

import pytest

LABELS = string.ascii_uppercase + "012345"


def choice(instructions, **criteria):
    return {"instructions": instructions, "criteria": criteria}


def score(instructions, *levels):
    return {"type": "score", "instructions": instructions, "criteria": levels}


def noul(instructions, **criteria):
    return {"type": "noul", "instructions": instructions} | (
        {"criteria": criteria} if criteria else {}
    )


MOOD = choice("What is the mood?", sad="unhappy", glad="happy", flat="neither")
URGENCY = score("How urgent is it?", "not at all", "somewhat", "very", "an emergency")
TEAM = choice("Who handles it?", tech="engineers", billing="accounts", sales="sales staff")


def candidates(question):
    criteria = question.get("criteria", {})
    if question.get("type") == "noul":
        return {"yes": criteria.get("true", "yes"), "no": criteria.get("false", "no")}
    return criteria if isinstance(criteria, dict) else {str(n): t for n, t in enumerate(criteria)}


def messages_for(settings, state, question):
    if not isinstance(state, str):
        state = json.dumps(state, ensure_ascii=False, separators=(",", ":"))
    texts = candidates(question)
    lines = [
        f"{label}) {' '.join(text.split())}"
        for label, text in zip(LABELS, texts.values(), strict=False)
    ]
    asked = " ".join(question["instructions"].split())
    user = f"State:\n{state.strip()}\n\nQuestion: {asked}\n\nCandidates:\n" + "\n".join(lines)
    return [
        {"role": "system", "content": settings["system"]},
        {"role": "user", "content": f"{user}\n\n{settings['closing']}"},
    ]


def probabilities(question, logits, tokenizer, temperature):
    ids = candidates(question)
    labels = tokenizer.convert_tokens_to_ids(list(LABELS[: len(ids)]))
    return dict(zip(ids, (logits[labels] / temperature).softmax(0).tolist(), strict=True))


def check_answer(question, answer, expected):
    """Gives the largest difference in a probability."""
    ours, kind = answer["probabilities"], question.get("type", "choice")
    assert list(ours) == list(expected) and ours == pytest.approx(expected, abs=0.02), (
        ours,
        expected,
    )
    first, second = sorted(expected.values(), reverse=True)[:2]
    winner = max(ours, key=ours.get)
    assert first - second < 0.05 or expected[winner] == first
    own = {"choice": winner}
    if kind == "noul":
        own = {"noul": ours["yes"]}
    elif kind == "score":
        mean = sum(int(level) * share for level, share in expected.items())
        own = {"expected_value": pytest.approx(mean, abs=0.1)}
    assert answer == {
        "type": kind,
        "probabilities": ours,
        "confidence": ours[winner],
        **own,
    }
    return max(abs(ours[id] - expected[id]) for id in ours)
