"""What the built libraries hold for each GPU."""

import os
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest
from support.sass import cheapest_trip, split_by_kernel

# On sm_90a: the mma of each kernel, and the most instructions for each in the cheapest trip around
# its main loop.
INSTRUCTIONS_PER_MMA = [
    ("MmaGemvInt8_q4_k", "IMMA.16832", 40),
    ("MmaGemmInt8_q4_k", "IMMA.16832", 17),
    ("MmaGemvInt8_q6_k", "IMMA.16816", 33),
    ("MmaGemmInt8_q6_k", "IMMA.16816", 16),
    ("MmaGemvBf16", "HMMA.16816", 16),
    ("MmaGemmBf16", "HMMA.16816", 2.5),
    ("WgmmaGemmBf16", "HGMMA.64x128x16", 22),
    ("MmaAttention64", "HMMA.16816", 7.5),
    ("MmaAttention128", "HMMA.16816", 4.6),
    ("MmaAttention256", "HMMA.16816", 3.6),
]

WAVE_SIZES = {"gfx90a": 64, "gfx942": 64, "gfx1100": 32, "gfx1151": 32, "gfx1201": 32}
WAVE_SIZES |= {"gfx10-3-generic": 32}
CUBINS = ["sm_80", "sm_90a"]
# The test preset leaves these out, and `scripts/test.sh --full` builds them.
FULL_CUBINS = ["sm_89", "sm_120"]
FULL_WAVE_SIZES = {"gfx9-4-generic": 64, "gfx11-generic": 32, "gfx12-generic": 32}

EACH_CUBIN = [*CUBINS, *(pytest.param(name, marks=pytest.mark.full) for name in FULL_CUBINS)]


def output_of(*command):
    nvidia = Path(sysconfig.get_path("purelib")) / "nvidia/cu13/bin"
    path = {"PATH": f"{nvidia}:{os.environ['PATH']}"}
    return subprocess.check_output(command, text=True, env=os.environ | path)


@pytest.fixture(scope="module")
def kernels(pytestconfig):
    source = (pytestconfig.rootpath / "plugins/gpu/kernels/arguments.hpp").read_text()
    names = {f"tenon_{name}" for name in re.findall(r"^  X\((\w+),", source, re.M)}
    assert len(names) > 20
    return names


@pytest.fixture(scope="module")
def image(plugin_library, tmp_path_factory):
    def extract(name, which="kernels"):
        file = tmp_path_factory.mktemp(name) / "image"
        section = f"--only-section=.tenon_{which}"
        output_of("objcopy", "--output-target=binary", section, plugin_library(name), file)
        return file

    return extract


def cuda_kernels(portable, root, architecture):
    source = (root / "plugins/gpu/kernels/mma_arguments.hpp").read_text()
    names = {f"tenon_{name}" for name in re.findall(r"\bX\((\w+),", source)}
    assert len(names) >= 8
    return portable | {name for name in names if architecture == "sm_90a" or "Wgmma" not in name}


@pytest.mark.parametrize("architecture", EACH_CUBIN)
def test_the_fatbin_has_a_cubin(image, architecture):
    listed = output_of("cuobjdump", "--list-elf", image("cuda"))
    assert architecture in re.findall(r"(sm_\w+)\.cubin", listed)


def test_the_ptx_is_exact_but_for_the_softmax_of_tensor_core_attention(image):
    _, *parts = re.split(r"\.target (sm_\d+)", output_of("cuobjdump", "--dump-ptx", image("cuda")))
    ptx = dict(zip(parts[::2], parts[1::2], strict=True))
    assert {name: "mma.sync" in text for name, text in ptx.items()} == {
        "sm_75": False,
        "sm_80": True,
    }
    for text in ptx.values():
        assert "dp4a.s32.s32" in text
        for function in re.split(r"\.entry |\.func ", text):
            # Either would make results differ from one GPU to another.
            inexact = set(re.findall(r"[\w.]*\.(?:approx|ftz)[\w.]*", function))
            is_attention = function.startswith("tenon_MmaAttention")
            softmax = {"ex2.approx.ftz.f32", "rcp.approx.ftz.f32"}
            assert inexact == (softmax if is_attention else set()), function[:40]


@pytest.mark.parametrize("architecture", EACH_CUBIN)
def test_cubins_spill_nothing(image, kernels, pytestconfig, architecture):
    usage = output_of("cuobjdump", "-arch", architecture, image("cuda"), "--dump-resource-usage")
    stacks = dict(re.findall(r"Function (\w+):\s+REG:\d+ STACK:(\d+)", usage))
    assert stacks == dict.fromkeys(cuda_kernels(kernels, pytestconfig.rootpath, architecture), "0")


@pytest.mark.parametrize("architecture", EACH_CUBIN)
def test_cubins_use_wide_loads_and_tensor_cores(image, architecture):
    expected = {
        "GemvInt8": ["IDP.4A.S8.S8", "LDG.E.128"],
        "GemmInt8": ["IDP.4A.S8.S8", "LDG.E.128"],
        "MmaGemmInt8": ["IMMA.16832.S8.S8", "LDGSTS", "LDS.128"],
        "MmaGemmBf16": ["HMMA.16816.F32.BF16", "LDGSTS", "LDSM"],
        "MmaAttention128": ["HMMA.16816.F32", "LDGSTS", "LDSM"],
    }
    names = ",".join(f"tenon_{name}" for name in expected)
    listing = output_of("cuobjdump", "-arch", architecture, image("cuda"), "-sass", "-fun", names)
    _, *parts = re.split(r"Function : tenon_(\w+)", listing)
    code = dict(zip(parts[::2], parts[1::2], strict=True))
    found = {name: [each for each in expected[name] if each in text] for name, text in code.items()}
    assert found == expected


@pytest.fixture(scope="module")
def hopper_sass(build_dir, image, pytestconfig, tmp_path_factory):
    """By kernel. The int8 matmuls are compiled again, for the formats of Q4_K_M alone."""
    folder = tmp_path_factory.mktemp("cubins")
    output_of("env", "--chdir", folder, "cuobjdump", "--extract-elf", "sm_90a", image("cuda"))
    (built,) = folder.iterdir()
    nvcc = re.search(r"^TENON_NVCC:\w+=(.+)", (build_dir / "CMakeCache.txt").read_text(), re.M)[1]
    root, q4_k = pytestconfig.rootpath, folder / "q4_k.cubin"
    includes = [f"-I{root / each}" for each in ["abi/include", "plugins/gpu", "plugins/cuda"]]
    flags = ["-cubin", "-std=c++20", "-O3", "--fmad=false", "-arch=sm_90a", *includes]
    output_of(nvcc, *flags, Path(__file__).with_name("q4_k_kernels.cu"), "-o", q4_k)
    return split_by_kernel("".join(output_of("nvdisasm", "-c", each) for each in [built, q4_k]))


@pytest.mark.parametrize(("kernel", "mma", "bound"), INSTRUCTIONS_PER_MMA)
def test_main_loops_keep_to_their_instructions_for_each_mma(hopper_sass, kernel, mma, bound):
    trip = cheapest_trip(hopper_sass[f"tenon_{kernel}"], mma)
    print(f"{kernel}: {trip.instructions_per_mma:.1f} in {trip}")
    assert trip.instructions_per_mma <= bound, trip


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (["FADD", "HMMA.16816 R0"], (3, 1)),
        (["HMMA", "@!P0 BRA `(.L_5)", "FADD", "FADD", "MOV"], (3, 1)),
        (["HMMA", "@!P0 BRA `(.L_4)", "HMMA", "FADD"], (5, 2)),
        (["HMMA", "BRA `(.L_3)", "HMMA", "FADD"], (4, 1)),
        (['BRX R4 (*"BRANCH_TARGETS .L_1,.L_3"*)', "FADD", "FADD", "HMMA"], (3, 1)),
    ],
)
def test_the_cheapest_trip_skips_what_it_may_unless_that_holds_mmas(body, expected):
    code = [*body, "@P1 BRA `(.L_0)", "HMMA", "EXIT"]
    lines = (f".L_{index}:\n  /*{16 * index:04x}*/ {text} ;" for index, text in enumerate(code))
    assert cheapest_trip("\n".join(lines), "HMMA") == expected


def int8_instruction(architecture):
    """What the int8 GEMM multiplies with."""
    by_prefix = {
        "gfx90a": "v_mfma_i32_16x16x16i8",
        "gfx9": "v_mfma_i32_16x16x32_i8",
        "gfx10": "v_dot4c_i32_i8",
        "gfx1": "v_wmma_i32_16x16x16_iu8",
    }
    return next(name for prefix, name in by_prefix.items() if architecture.startswith(prefix))


@pytest.mark.parametrize(
    "architecture",
    [*WAVE_SIZES, *(pytest.param(name, marks=pytest.mark.full) for name in FULL_WAVE_SIZES)],
)
def test_code_objects_spill_nothing_and_use_wide_loads(image, kernels, architecture, tmp_path):
    code = tmp_path / "code"
    target = f"--targets=hipv4-amdgcn-amd-amdhsa--{architecture}"
    is_generic = architecture.endswith("-generic")
    bundle = image("hip", "generic_kernels" if is_generic else "kernels")
    files = [f"--input={bundle}", f"--output={code}"]
    output_of("clang-offload-bundler-22", "--unbundle", "--type=o", target, *files)

    abi_version = code.read_bytes()[8]  # Of the ELF file: 3 is code object 5, and 4 is 6.
    assert abi_version == (4 if is_generic else 3)
    notes = output_of("llvm-readelf-22", "--notes", code)

    def each(key):
        return re.findall(rf"^    \.{key}: +(\w+)", notes, re.M)

    for key in ["private_segment_fixed_size", "vgpr_spill_count"]:
        assert dict(zip(each("name"), each(key), strict=True)) == dict.fromkeys(kernels, "0")
    assert set(each("wavefront_size")) == {str((WAVE_SIZES | FULL_WAVE_SIZES)[architecture])}

    gemv, gemm = (
        output_of("llvm-objdump-22", f"--disassemble-symbols=tenon_{kernel}", code)
        for kernel in ["GemvInt8", "GemmInt8"]
    )
    assert re.search(r"v_dot4c?_i32_iu?8", gemv)
    products = re.findall(r"v_(?:mfma|wmma|dot4)\w+8", gemm)
    # One dot4 sums the codes that a gated tile has rounded.
    products.remove(next(each for each in products if "dot4" in each))
    assert set(products) == {int8_instruction(architecture)}
    for text in [gemv, gemm]:
        assert re.search(r"global_load_(dwordx4|b128)", text)
