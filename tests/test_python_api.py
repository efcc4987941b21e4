"""The Python API. The checks in tests/python use only the standard library, so that every interpreter can run them."""

import pytest
from support import PYTHON_VERSIONS, ROOT, python, run


@pytest.mark.parametrize("version", PYTHON_VERSIONS)
def test_api(version, tmp_path):
    command = [
        "-X",
        "dev",
        "-W",
        "error",
        "-m",
        "unittest",
        "discover",
        "-s",
        ROOT / "tests/python",
        "-p",
        "check_*.py",
    ]
    result = run(python(version), *command, cwd=tmp_path)
    assert "Ran 0 tests" not in result.stderr
    assert "Exception ignored" not in result.stderr, result.stderr
