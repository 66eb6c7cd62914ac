"""Includes point one way, between the folders of a library as between the libraries."""

import graphlib
import re
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
TOPS = ("core", "loaders", "host", "plugins")


def test_no_folders_include_each_other():
    uses = defaultdict(set)
    for path in (path for top in TOPS for path in (ROOT / top).rglob("*.[ch]pp")):
        folder = str(path.parent.relative_to(ROOT))
        uses[folder] |= set(re.findall(r'#include "(.*)/', path.read_text())) - {folder}
    order = list(graphlib.TopologicalSorter(uses).static_order())  # It raises, and names a cycle.
    assert order.index("core/support") < order.index("host/server/base") < order.index("host/cli")


@pytest.mark.parametrize(
    ("top", "allowed"),
    [
        ("abi", {"tenon/abi", "tenon/codec"}),
        ("core", {"tenon/abi", "tenon/codec"}),
        ("loaders", {"tenon/abi", "tenon/codec"}),
        ("plugin-api", {"tenon/abi", "tenon/codec", "tenon/plugin"}),
    ],
)
def test_a_layer_includes_only_the_public_headers_below_it(top, allowed):
    """In particular, core includes nothing of plugin-api."""
    sources = [path for path in (ROOT / top).rglob("*") if path.suffix in (".h", ".hpp", ".cpp")]
    include = re.compile(r'#include [<"]((?:tenon|plugin-api|plugins)/[^/>"]+)')
    uses = {(path, folder) for path in sources for folder in include.findall(path.read_text())}
    assert uses
    assert [(path, folder) for path, folder in uses if folder not in allowed] == []


def test_core_does_not_link_plugin_api():
    lists = (ROOT / "core").rglob("CMakeLists.txt")
    assert [path for path in lists if "plugin_api" in path.read_text()] == []
