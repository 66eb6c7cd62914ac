"""What can be said of the AVX-512 kernels' speed from their machine code."""

import re
import subprocess

import pytest
from support.machine_code import inner_loops, share_of_peak

MULTIPLIES = r"^(vpdpbusd|vpdpwssd|vpmaddwd|vpmaddubsw|vfn?madd\d+ps)"
ON_THE_STACK = r"\(%r[sb]p[,)]"

# By the names of their functions.
GEMM = r"::gemm_tiles<"
GEMV = r"::gemv<"
ATTENTION = r"::(score|sum)<"
DELTA_RULE = r"::advance<4,"

SHAPES = {
    "Q4_K": "256, 32, 15, 0, true, true",
    "Q6_K": "256, 16, 63, 32, false, true",
    "Q4_0": "32, 32, 15, 8, false, false",
    "Q8_0": "32, 32, 255, 128, false, false",
}


@pytest.fixture(scope="module")
def kernels(build_dir):
    """The loops that multiply, by plugin."""
    folder = build_dir / "lib/tenon/plugins"
    return {
        name: [x for x in inner_loops(folder / f"libtenon-{name}.so") if x.count(MULTIPLIES)]
        for name in ("cpu-avx512", "cpu-avx512-vnni", "cpu-avx512-zen")
    }


def named(loops, pattern):
    chosen = [loop for loop in loops if re.search(pattern, loop.function)]
    assert chosen, f"no function is called {pattern}"
    return chosen


def test_a_loop_is_found_in_every_product(build_dir, kernels):
    """Otherwise the other tests would pass it unseen. A tile of one row may need no loop."""
    for name, loops in kernels.items():
        command = ["nm", "--demangle", build_dir / f"lib/tenon/plugins/libtenon-{name}.so"]
        symbols = subprocess.check_output(command, text=True)
        products = re.findall(rf" t (.*(?:{GEMM}(?!1>)|{GEMV}).*)", symbols)
        assert products and set(products) <= {loop.function for loop in loops}


@pytest.mark.parametrize("kind", [GEMM, GEMV, ATTENTION, DELTA_RULE])
def test_the_inner_loops_multiply_at_full_width(kernels, kind):
    for loops in kernels.values():
        for loop in named(loops, kind):
            assert loop.count(MULTIPLIES + ".*zmm") == loop.count(MULTIPLIES), loop.function


@pytest.mark.parametrize("kind", [GEMM, ATTENTION, DELTA_RULE])
def test_the_inner_loops_keep_no_vector_on_the_stack(kernels, kind):
    for loops in kernels.values():
        spilling = [x.function for x in named(loops, kind) if x.count(f"^v.*{ON_THE_STACK}")]
        assert spilling == []


def test_the_loops_for_few_rows_spill_nothing(kernels):
    """They read an array of scales from the stack, which grouped integers fill in the same loop."""
    for loops in kernels.values():
        few_rows = named(loops, GEMV)
        stores = [x.function for x in few_rows if x.count(rf"mm\d+,.*{ON_THE_STACK}")]
        assert [name for name in stores if "GroupedIntegers" not in name] == []
        # Activations that were copied there before the loop.
        assert [x.function for x in few_rows if x.count(f"^vpbroadcastd.*{ON_THE_STACK}")] == []


@pytest.mark.full
@pytest.mark.parametrize("cpu", ["icelake-server", "sapphirerapids"])
def test_the_vnni_loop_for_many_rows_is_near_its_peak(kernels, cpu):
    shares = {}
    for name, shape in SHAPES.items():
        loops = named(named(kernels["cpu-avx512-vnni"], GEMM), f"IntegerShape<{shape}>")
        tallest = max(loops, key=lambda loop: loop.count("^vpdpbusd"))
        shares[name] = share_of_peak(tallest, "vpdpbusd", cpu)
    print(cpu, *(f"{name} {share:.0%}" for name, share in shares.items()))
    assert shares["Q4_K"] >= 0.7
