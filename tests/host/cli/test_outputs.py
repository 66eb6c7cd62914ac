"""What a command leaves behind when it replaces a file, or is stopped."""

import os
import signal
import stat
import subprocess

import pytest
from support.server import wait_until


@pytest.mark.parametrize("mode", [0o600, 0o666])
def test_a_replaced_file_keeps_its_mode(tenon, base_model, tmp_path, mode):
    out = tmp_path / "model.gguf"
    out.touch()
    out.chmod(mode)
    tenon("quantize", base_model, out, "--type", "Q8_0")
    assert out.stat().st_size > 0 and stat.S_IMODE(out.stat().st_mode) == mode


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
@pytest.mark.heavy
def test_a_signal_leaves_no_partial_file(program, real_model, tmp_path, number):
    command = [program, "quantize", real_model, tmp_path / "a.gguf", "--type", "Q4_K_M"]
    with subprocess.Popen(
        command, stderr=subprocess.DEVNULL, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    ) as process:
        wait_until(lambda: os.listdir(tmp_path))
        process.send_signal(number)
    assert (process.returncode, os.listdir(tmp_path)) == (-number, [])


@pytest.mark.parametrize("command", ["imatrix", "routing"])
def test_a_redirected_text_is_not_overwritten(program, base_model, tmp_path, command):
    text = tmp_path / "text"
    text.write_text("The sky is blue.")
    with text.open() as stdin:
        arguments = [program, command, base_model, "--file", "-", "--out", text]
        result = subprocess.run(arguments, stdin=stdin, capture_output=True, text=True)
    assert result.returncode == 2 and "would overwrite" in result.stderr
    assert text.read_text() == "The sky is blue." and os.listdir(tmp_path) == ["text"]
