import functools
import io
import subprocess

import numpy as np
import pytest
from support.seeing import run_chat


@pytest.fixture(scope="session")
def see(build_dir, tmp_path_factory):
    return functools.partial(run_chat, build_dir, tmp_path_factory.mktemp("see"))


@pytest.fixture(scope="session")
def pixels(build_dir, tmp_path_factory):
    """Decodes the bytes of a file. With a model, gives the tiles that its encoder would get."""
    path = tmp_path_factory.mktemp("pixels") / "image"

    def run(data, *model):
        path.write_bytes(data)
        command = [build_dir / "tests/bin/pixel_driver", path, *model]
        result = subprocess.run(command, capture_output=True)
        assert result.returncode in (0, 1), result.stderr
        if result.returncode:
            raise ValueError(result.stderr.decode())
        output, images = io.BytesIO(result.stdout), []
        while line := output.readline():
            height, width = map(int, line.split())
            levels = np.frombuffer(output.read(height * width * 3), np.uint8)
            images.append(levels.reshape(height, width, 3).astype(int))
        return images

    return run
