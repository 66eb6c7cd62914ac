"""The sampler's filters against the logits processors of transformers."""

import subprocess

import numpy as np
import pytest

# f32 rounds (logit - best) / temperature, which reaches 64, to 4e-6; both sides do so twice.
RELATIVE_TOLERANCE = 3e-5
# Tenon gives no weight to a token that is less than e^-64 as likely as the best.
NEGLIGIBLE = 1e-27


@pytest.fixture(scope="module")
def sample(build_dir):
    """Gives the tokens that the sampler drew from `rows`, and the rows as it left them."""

    def run(rows, prompt=(), bias=(), **options):
        arguments = [f"{name}={value}" for name, value in options.items()]
        arguments += [f"prompt={token}" for token in prompt]
        arguments += [f"bias={token}:{value}" for token, value in bias]
        command = [build_dir / "tests/bin/sampling_driver", str(rows.shape[1]), *arguments]
        output = subprocess.run(command, input=rows.tobytes(), capture_output=True, check=True)
        table = np.frombuffer(output.stdout, np.float32).reshape(len(rows), -1)
        return table[:, 0].view(np.int32), table[:, 1:]

    return run


def expected_probabilities(row, history, bias, options):
    import torch
    from transformers.generation import logits_process as lp

    steps = [lp.SequenceBiasLogitsProcessor({(token,): value for token, value in bias})]
    for name, processor in [
        ("repetition_penalty", lp.RepetitionPenaltyLogitsProcessor),
        ("temperature", lp.TemperatureLogitsWarper),
        ("top_k", lp.TopKLogitsWarper),
        ("top_p", lp.TopPLogitsWarper),
        ("min_p", lp.MinPLogitsWarper),
    ]:
        if name in options:
            steps.append(processor(options[name]))
    scores = torch.tensor(row[None], dtype=torch.float64)
    return lp.LogitsProcessorList(steps)(torch.tensor([history]), scores).softmax(-1)[0].numpy()


@pytest.mark.parametrize("vocabulary", [7, 1003, 50257])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"temperature": 0.3},
        {"top_k": 5},
        {"top_k": 700},
        {"top_p": 0.5},
        {"top_p": 0.9375, "temperature": 1.5},
        {"min_p": 0.05},
        {"repetition_penalty": 1.5},
        {"top_k": 40, "top_p": 0.75},
        {"top_p": 0.875, "min_p": 0.1},
        {"temperature": 0.7, "top_k": 50, "top_p": 0.9, "min_p": 0.02, "repetition_penalty": 1.3},
    ],
    ids=str,
)
def test_keeps_the_tokens_and_probabilities_of_transformers(sample, vocabulary, options):
    random = np.random.default_rng(vocabulary)
    spreads = np.array([0.5, 1, 2, 3, 4, 6])[:, None]
    rows = (random.standard_normal(vocabulary) * spreads).astype(np.float32)
    prompt = [int(rows[0].argmax()), int(rows[0].argmin()), 2, 2]
    bias = [(2, 3.5), (4, -2.0)]

    tokens, weights = sample(rows, prompt, bias, **options)

    for step, row in enumerate(rows):
        expected = expected_probabilities(row, prompt + tokens[:step].tolist(), bias, options)
        actual = weights[step] / weights[step].sum(dtype=np.float64)
        np.testing.assert_allclose(actual, expected, rtol=RELATIVE_TOLERANCE, atol=NEGLIGIBLE)
        assert expected[tokens[step]] > 0


@pytest.mark.parametrize("options", [{"top_k": 20}, {"top_p": 0.75}], ids=str)
def test_tied_tokens_share_the_mass_that_transformers_gives_them(sample, options):
    row = np.round(np.random.default_rng(1).standard_normal(5000) * 2).astype(np.float32)
    bias = [(1, 1.0)]
    weights = sample(row[None], bias=bias, **options)[1][0]
    expected = expected_probabilities(row, [0], bias, options)
    row[1] += 1
    for value in np.unique(row):
        tied = weights[row == value] / weights.sum(dtype=np.float64)
        assert len(set(tied)) == 1
        assert tied.sum() == pytest.approx(expected[row == value].sum(), rel=RELATIVE_TOLERANCE)
