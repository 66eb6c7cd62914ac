"""The arithmetic of the serving benchmark, its client, and the soak."""

import pytest
from support.server import Server
from support.tiny_model_folder import write_tiny_model

from benchmarks.serving import Stream, joint_decode_rate, percentile, through_http
from benchmarks.soak import soak


def test_a_token_arrives_with_the_end_of_its_event():
    reads = [
        (1.0, b'HTTP/1.1 200 OK\r\n\r\n2b\r\ndata: {"choices": [{"token_'),
        (2.0, b'ids": [5]}]}\n\n\r\n: waiting\n\n'),
        (3.0, b'data: {"choices": [{"token_ids": [6, 7]}]}\n\ndata: [DONE]\n\n'),
    ]
    assert Stream(0, reads).token_times() == [2, 3, 3]


def test_only_the_time_in_which_all_replies_run_counts():
    alone_at_first = [0, 0.1, 0.2, 1, 2, 3]
    alone_at_last = [1, 1.5, 2, 2.5, 3, 3.1]
    assert joint_decode_rate([alone_at_first, alone_at_last]) == 1 + 2
    with pytest.raises(SystemExit, match="hardly ran together"):
        joint_decode_rate([[0, 1], [2, 3]])


def test_percentile():
    assert percentile(list(range(200, 0, -1)), 0.99) == 198
    assert percentile([1, 2, 3], 0.99) == 3


def test_the_client_times_every_token(build_dir, tmp_path):
    model = write_tiny_model(build_dir, tmp_path / "model", repeats=True)
    with Server(build_dir, model, "--threads", 1, "--backend", "reference") as server:
        measured = through_http(server, clients=2, prompt=4, generate=500)
    assert (len(measured.first_token_waits), len(measured.gaps)) == (2, 2 * 499)


@pytest.mark.full
def test_a_soak_of_ten_minutes(build_dir):
    assert soak(build_dir, seconds=600) == []
