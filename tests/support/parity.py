"""Logits from transformers, and the two gates that ours must pass against them."""

from unittest.mock import patch

import numpy as np
from support.tiny_models import model_class, random_ids

EXACT_LIMIT = 1e-3  # Of the logits' standard deviation.
PROBABILITY_LIMIT = 0.02
CLEAR_MARGIN = 0.05
LEAST_COSINE = 0.9999  # Between embeddings.
ROUNDED_LIMIT = 0.1  # Some 40 roundings of 1.5e-2 each, in quadrature.


def model_logits(model, ids):
    """At each position, the logits of a text that ends there.

    One pass gives them all, except with LongRoPE, whose factors go by the length of the pass.
    """
    import torch

    def forward(ids):
        with torch.no_grad():
            return model.eval()(input_ids=torch.tensor([ids]), use_cache=False).logits[0].numpy()

    logits = forward(ids)
    rope = getattr(model.config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        start = ids[: rope["original_max_position_embeddings"]]
        logits[: len(start)] = forward(start)
    return logits


def _choices(model, ids, gain):
    """Each position's choices in every top-k, with `gain` times the error of an f16 cache."""
    import torch
    from transformers import Cache

    top_k, chosen = torch.topk, [torch.zeros(len(ids), 0)]

    def noting(scores, k, *args, **kwargs):
        best = top_k(scores, k, *args, **kwargs)
        indices = best.indices.masked_fill(best.values.isinf(), -1)
        chosen.append(indices.sort().values.reshape(len(ids), -1))
        return best

    def rounding(method):
        def rounded(value):
            is_state = torch.is_tensor(value) and value.dtype == torch.float32
            return value + gain * (value.half() - value) if is_state else value

        update = getattr(Cache, method)
        return patch.object(
            Cache, method, lambda *args, **more: update(*map(rounded, args), **more)
        )

    with (
        patch("torch.topk", noting),
        patch("torch.Tensor.topk", noting),
        rounding("update"),
        rounding("update_compressed_states"),
        torch.no_grad(),
    ):
        model.eval()(input_ids=torch.tensor([ids]), use_cache=True)
    return torch.cat(chosen, dim=1)


def prompt_without_ties(model, length):
    """Random tokens, redrawn where an f16 cache could change a choice in transformers itself.

    Another program's roundings differ a little, so a choice must stand that error in both signs.
    """
    ids = random_ids(length)
    for spare in random_ids(100, seed=1):
        exact = _choices(model, ids, 0)
        differs = (_choices(model, ids, 1) != exact) | (_choices(model, ids, -1) != exact)
        if not differs.any():
            return ids
        ids[int(differs.any(dim=1).nonzero()[0])] = spare
    raise AssertionError("every prompt has a tie")


def transformers_model(folder):
    """In f32, with the plainest attention."""
    import torch
    from transformers import AutoConfig

    return model_class(AutoConfig.from_pretrained(folder)).from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager"
    )


def transformers_logits(folder, ids, edit_matrix=None):
    """`edit_matrix` maps each matrix to the one to use."""
    import torch

    model = transformers_model(folder)
    if edit_matrix:
        for parameter in model.parameters():
            if parameter.ndim == 2:
                parameter.data = torch.from_numpy(edit_matrix(parameter.data.numpy()))
    return model_logits(model, ids)


def relative_error(actual, expected):
    assert actual.shape == expected.shape
    assert actual.dtype == np.float32
    return float(np.abs(actual - expected).max() / expected.std())


def assert_exact_gate(actual, expected):
    """The gate for an F32 cache."""
    error = relative_error(actual, expected)
    print(f"largest logit error: {error:.1e} of the standard deviation")
    assert error <= EXACT_LIMIT, f"logit error of {error:.2e} standard deviations"


def _softmax(logits):
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def assert_default_gate(actual, expected):
    """The gate for default settings: close probabilities, and the same winner where it is clear."""
    assert actual.shape == expected.shape
    ours, theirs = _softmax(actual), _softmax(expected)
    difference = np.abs(ours - theirs).max()
    print(f"largest probability difference: {difference:.1e}")
    assert difference <= PROBABILITY_LIMIT, f"probabilities differ by {difference:.3f}"

    # A margin in logits is the stricter reading: any such margin in probability implies it.
    second, first = np.partition(expected, -2, axis=1)[:, -2:].T
    clear = first - second >= CLEAR_MARGIN
    assert clear.mean() > 0.5, "too few clear winners to judge by"
    wrong = np.flatnonzero(clear & (actual.argmax(axis=1) != expected.argmax(axis=1)))
    assert wrong.size == 0, f"another token wins at positions {wrong}"


def assert_rounded_gate(actual, expected):
    """The gate for quantized weights on a backend that rounds their inputs to 8 bits.

    It judges the median row, since a rounding may send a few rows to another expert.
    """
    assert actual.shape == expected.shape
    error = np.median((actual - expected).std(axis=1) / expected.std(axis=1))
    print(f"median error of a row: {error:.1e}")
    assert error <= ROUNDED_LIMIT, f"the median row is off by {error:.2f} of its spread"


def assert_same_bits(actual, expected, what):
    assert np.isfinite(expected).all()
    rows = np.flatnonzero((actual.view(np.uint32) != expected.view(np.uint32)).any(axis=1))
    assert rows.size == 0, f"{what}: {rows.size} rows differ, from position {rows[0]} on"


def assert_same_directions(actual, expected):
    """The gate for embeddings."""
    least = cosines(actual, expected).min()
    assert least >= LEAST_COSINE, f"a cosine of {least:.5f}"


def cosines(ours, theirs):
    ours, theirs = np.array(ours), np.array(theirs)
    return (ours * theirs).sum(1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)
