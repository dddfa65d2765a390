"""JetPack 6 has Python 3.10, NumPy 1 and OpenCV 4, and onnxruntime stops at 1.23 there."""

import os

import pytest

from tests.helpers import CHECKOUT, call, edgecap

OLDEST = ["numpy==1.26.4", "opencv-python-headless==4.8.1.78", "onnxruntime==1.23.2"]
# These spend their time waiting on processes, and use no library call that the others do not.
ONLY_WAITING = ["test_service.py", "tensorrt_backend/test_run.py"]


def test_the_runtimes_tests_pass_on_them_without_torch(bundle, tmp_path):
    python = os.environ.get("EDGECAP_PYTHON310")
    if not python:
        pytest.skip("no Python 3.10 was found; set EDGECAP_PYTHON310")
    call(python, "-m", "venv", tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    assert call(python, "--version").startswith("Python 3.10.")
    pins = [line for line in (CHECKOUT / "constraints.txt").open() if not line.startswith(("numpy", "opencv"))]
    (tmp_path / "pins.txt").write_text("".join(pins))
    install = [python, "-m", "pip", "install", "-q", "--constraint", tmp_path / "pins.txt"]
    call(*install, "pip>=25.1")
    call(*install, "--group", f"{CHECKOUT}/pyproject.toml:wearable", *OLDEST, "pytest", "hypothesis", "psutil")
    call(*install, "--no-deps", "--group", f"{CHECKOUT}/pyproject.toml:wearable-ocr", "--editable", CHECKOUT)
    tests = [python, "-m", "pytest", "-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 't'}", "tests/runtime"]
    tests += [f"--ignore=tests/runtime/{name}" for name in ONLY_WAITING]
    result = edgecap(command=tests, cwd=CHECKOUT, env={"EDGECAP_TEST_BUNDLE": bundle}, timeout=900)
    assert result.returncode == 0, result.stdout
    assert "skipped" not in result.stdout
