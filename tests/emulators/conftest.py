import os
import subprocess

import pytest

# From before the user's folders are hidden, so that downloads and the compiler's cache are kept.
USER_ENVIRONMENT = dict(os.environ)


@pytest.fixture(scope="session")
def run():
    def output_of(*command):
        result = subprocess.run(command, capture_output=True, text=True, env=USER_ENVIRONMENT)
        assert result.returncode == 0, result.stdout[-4000:] + result.stderr
        return result.stdout

    return output_of


@pytest.fixture(scope="session")
def emulator_files(run, pytestconfig):
    return pytestconfig.rootpath / run(pytestconfig.rootpath / "scripts/emulator-files.sh").strip()


@pytest.fixture(scope="session")
def driver(build_dir):
    return build_dir / "tests/bin/cpu_driver"


@pytest.fixture(scope="session")
def avx2_logits(run, driver):
    """The digests of the tiny models, which every CPU plugin must give."""
    digests = run(driver, "cpu-avx2", "logits")
    assert len({line.split()[-1] for line in digests.splitlines()}) == 4
    return digests


@pytest.fixture(scope="session")
def avx2_scenarios(run, driver):
    """Likewise for the scenarios of the conformance kit, all of which cpu-avx2 passes."""
    digests = run(driver, "cpu-avx2", "scenarios").splitlines()
    assert len(digests) > 500
    return digests


@pytest.fixture(scope="session")
def assert_all_passed():
    def check(report, at_least):
        cases = report.splitlines()
        assert [case for case in cases if not case.startswith("passed ")] == []
        assert len(cases) >= at_least
        print(f"{len(cases)} cases passed")

    return check
