"""The command line and the server reach the runtime only through libtenon's public API."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]

PUBLIC_LIBRARIES = {"tenon", "tenon_abi"}

# Plumbing, with nothing of models, plugins or inference in it.
PLUMBING_LIBRARIES = {
    "tenon_support",  # Errors, UTF-8 and threads.
    "tenon_file_io",  # Reading a file or its JSON, and writing one atomically.
}
PLUMBING_HEADERS = (
    "core/support/",
    "host/common/",
    "loaders/files/file.hpp",
    "loaders/files/json_file.hpp",
    "loaders/files/output_file.hpp",
    "loaders/config/nearest.hpp",  # Edit distance.
    "loaders/config/server_settings.hpp",  # Plain data, which the server fills from libtenon.
)


@pytest.mark.parametrize("target", ["tenon_cli", "tenon_server"])
def test_it_links_no_private_library(build_dir, target):
    linked = set((build_dir / f"tests/host/cli/{target}.libraries").read_text().strip().split(";"))
    assert {"tenon", "tenon_support"} <= linked
    assert linked - PUBLIC_LIBRARIES - PLUMBING_LIBRARIES - {"tenon_server"} == set()


@pytest.mark.parametrize("folder", ["host/cli", "host/server"])
def test_it_includes_no_private_header(folder):
    """Inline code and templates would get in with no library."""
    pending, seen = list((ROOT / folder).rglob("*.[ch]pp")), set()
    allowed = (f"{folder}/", "host/server/", *PLUMBING_HEADERS)
    while pending:
        path = pending.pop()
        for header in set(re.findall(r'#include "(.*\.hpp)"', path.read_text())) - seen:
            assert header.startswith(allowed), f"{path.relative_to(ROOT)} includes {header}"
            seen.add(header)
            pending.append(ROOT / header)
    assert "core/support/error.hpp" in seen
