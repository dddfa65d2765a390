"""The wearable's dependencies, resolved for each board. uv can do that for another machine, markers and all."""

import re
import subprocess
import sys

import pytest

from tests.helpers import CHECKOUT, call

pytestmark = pytest.mark.slow
# Python, glibc (or the newest before it that uv knows), the system's NumPy, and the NumPy that must result.
BOARDS = {
    "JetPack 6": ("3.10", "2_35", "1.21.5", "1.26.4"),
    "JetPack 7": ("3.12", "2_39", "1.26.4", "1.26.4"),
    "Raspberry Pi OS Bookworm": ("3.11", "2_36", "1.24.2", "1.24.2"),
    "Raspberry Pi OS Trixie": ("3.13", "2_40", "2.2.4", "2.2.4"),
}


def resolve(folder, board, *options, wanted=""):
    """With the installer's constraints, and only wheels: a Raspberry Pi is given no compiler."""
    python, glibc, numpy, _ = BOARDS[board]
    (folder / "pins.txt").write_text(call(CHECKOUT / "device/constraints.sh", numpy))
    command = [sys.executable, "-m", "uv", "pip", "compile", "-", "--quiet", "--no-header", "--no-annotate"]
    command += [f"--python={sys.executable}", f"--python-version={python}", "--only-binary=:all:"]
    command += [f"--python-platform=aarch64-manylinux_{glibc}", f"--constraint={folder / 'pins.txt'}", *options]
    return subprocess.run(command, input=wanted, capture_output=True, text=True, cwd=CHECKOUT)


def versions(result):
    assert result.returncode == 0, result.stderr
    return dict(re.findall(r"^(\S+)==(\S+)", result.stdout, re.MULTILINE))


@pytest.mark.parametrize("board", BOARDS)
def test_the_wearable_has_arm_wheels_that_fit_the_systems_numpy(tmp_path, board):
    *_, system, expected = BOARDS[board]
    kept = f"numpy=={system}" if system == expected else ""  # as pip keeps what is installed, if that will do
    found = versions(resolve(tmp_path, board, "--group=wearable", wanted=kept))
    assert found["numpy"] == expected
    assert {"ctranslate2", "onnxruntime", "pillow-heif", "piper-tts", "sentencepiece", "tokenizers"} <= found.keys()
    assert not [name for name in found if name.startswith(("opencv", "tensorrt", "torch", "nvidia"))]
    assert list(versions(resolve(tmp_path, board, "--group=wearable-ocr", "--no-deps"))) == ["rapidocr"]


@pytest.mark.parametrize(("wanted", "blamed"), [("evdev-binary", "evdev-binary"), ("numpy==1.21.5", "onnxruntime")])
def test_what_a_board_cannot_install_does_not_resolve(tmp_path, wanted, blamed):
    result = resolve(tmp_path, "JetPack 6", "--group=wearable", wanted=wanted)
    assert (result.returncode, blamed in result.stderr) == (1, True)
