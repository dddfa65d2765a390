"""JetPack 6 has Python 3.10, NumPy 1.21.5 and OpenCV 4.8, and onnxruntime stops at 1.23 there."""

import os

import pytest

from tests.helpers import CHECKOUT, call, edgecap

SYSTEM_NUMPY, SYSTEM_OPENCV = "1.21.5", "4.8.1.78"
# Those that lean hardest on NumPy, OpenCV, Pillow and onnxruntime.
TESTS = [
    f"tests/runtime/test_{name}.py"
    for name in ("camera", "captioner", "photos", "recorder", "search", "settings", "sound_files")
]
TESTS += ["tests/runtime/test_reading.py::test_a_packet_is_read_in_order_whichever_way_up_it_is"]
TESTS += ["tests/runtime/tensorrt_backend/test_backend.py::test_the_host_waits_once_for_a_photo_and_once_for_a_search"]


def test_pip_upgrades_numpy_within_1_x_and_the_runtime_then_works_without_torch(bundle, tmp_path):
    python = os.environ.get("EDGECAP_PYTHON310")
    if not python:
        pytest.skip("no Python 3.10 was found; set EDGECAP_PYTHON310")
    call(python, "-m", "venv", tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    assert call(python, "--version").startswith("Python 3.10.")
    (tmp_path / "pins.txt").write_text(call(CHECKOUT / "device/constraints.sh", SYSTEM_NUMPY))
    install = [python, "-m", "pip", "install", "-q", "--no-compile", "--constraint", tmp_path / "pins.txt"]
    call(*install, "pip>=25.1", f"numpy=={SYSTEM_NUMPY}", f"opencv-python-headless=={SYSTEM_OPENCV}")
    call(*install, "--group", f"{CHECKOUT}/pyproject.toml:wearable", "pytest", "hypothesis", "psutil")
    call(*install, "--no-deps", "--group", f"{CHECKOUT}/pyproject.toml:wearable-ocr", "--editable", CHECKOUT)
    assert call(python, "-c", "import numpy; print(numpy.__version__)") == "1.26.4\n"
    tests = [python, "-m", "pytest", "-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 't'}", *TESTS]
    result = edgecap(command=tests, cwd=CHECKOUT, env={"EDGECAP_TEST_BUNDLE": bundle}, timeout=900)
    assert result.returncode == 0, result.stdout
    assert "skipped" not in result.stdout
