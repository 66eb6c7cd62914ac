"""llama.cpp's converter, on tiny checkpoints."""

import json
import subprocess
import sys
from pathlib import Path


def convert_tiny(llama_cpp_source, files):
    """Writes each of `files` in f32. Its value is the folder to convert, and then any flags."""
    runs = [
        [*map(str, arguments), "--outtype", "f32", "--outfile", str(file)]
        for file, arguments in files.items()
    ]
    script = Path(__file__).with_name("convert_with_llama_cpp.py")
    command = [sys.executable, script, llama_cpp_source, json.dumps(runs)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stderr[-3000:]
