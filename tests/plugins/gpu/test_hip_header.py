"""The plugin's own declarations of HIP, against AMD's header, a copy of which comes with triton."""

import re
import subprocess
import sysconfig
from pathlib import Path

FIELDS = ["blockDim", "extra", "func", "gridDim", "kernelParams", "sharedMemBytes"]


def test_the_constants_layouts_and_calls_are_amds(pytestconfig, tmp_path):
    own = pytestconfig.rootpath / "plugins/hip/runtime_api.hpp"
    constants = re.findall(r"(hip\w+) = \d+[,;]", own.read_text())
    calls = re.findall(r"^(?:hipError_t|const char\*) (hip\w+)\(", own.read_text(), re.M)
    assert len(constants) > 5 and len(calls) > 20
    numbers = [*constants, "sizeof(hipKernelNodeParams)"]
    numbers += [f"offsetof(hipKernelNodeParams, {field})" for field in FIELDS]

    source = tmp_path / "describe.cpp"
    source.write_text(
        "#include <cstddef>\n#include <cstdio>\n#include <type_traits>\n"
        "template <class Result, class... Parameters>\n"
        "void describe(const char* name, Result (*)(Parameters...)) {\n"
        '  std::printf("%s %zu", name, sizeof(Result));\n'
        '  (std::printf(" %zu%c", sizeof(Parameters), " *"[std::is_pointer_v<Parameters>]), ...);\n'
        '  std::puts("");\n'
        "}\n"
        "int main() {\n"
        + "".join(f'  std::printf("{each} %d\\n", int({each}));\n' for each in numbers)
        + "".join(f'  describe("{each}", decltype(&{each}){{}});\n' for each in calls)
        + "}\n"
    )

    def described(*flags):
        subprocess.run(["c++", "-std=c++20", *flags, source, "-o", tmp_path / "run"], check=True)
        return subprocess.check_output([tmp_path / "run"], text=True).splitlines()

    amd = Path(sysconfig.get_path("purelib")) / "triton/backends/amd/include"
    flags = ["-D__HIP_PLATFORM_AMD__", "-D__HIP_DISABLE_CPP_FUNCTIONS__", "-isystem", amd]
    assert described("-include", own) == described(*flags, "-include", "hip/hip_runtime_api.h")
