"""edgecap can use only the names that the stand-in has, so holding the stand-in to NVIDIA's bindings holds edgecap."""

import platform
import sys
from pathlib import Path

import pytest

from tests.helpers import CHECKOUT, call, environment

SCRIPT = Path(__file__).with_name("compare_bindings.py")
# What the bindings look for in NVIDIA's libraries when they are imported.
SYMBOLS = [
    *(f"create{name}_INTERNAL" for name in ("InferBuilder", "InferRuntime", "InferRefitter", "NvOnnxParser")),
    "createNvOnnxParserRefitter_INTERNAL",
    "getPluginRegistry",
    "getBuilderPluginRegistry",
    "getNvOnnxParserVersion",
    "initLibNvInferPlugins",
]


@pytest.mark.skipif(platform.machine() != "x86_64" or sys.version_info >= (3, 13), reason="10.3 has no wheel for this")
@pytest.mark.parametrize(
    ("version", "package"),
    [("10.3.0", "tensorrt-cu12-bindings==10.3.0"), ("11.4.0", "tensorrt-cu13-bindings==11.4.0.106")],
)
def test_every_name_and_argument_exists_in_the_real_bindings(tmp_path, version, package):
    call(sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", tmp_path, package)
    (tmp_path / "empty.c").write_text("".join(f"void *{name}(void) {{ return 0; }}\n" for name in SYMBOLS))
    for library in ("nvinfer", "nvonnxparser", "nvinfer_plugin"):
        call("gcc", "-shared", "-fPIC", "-nostdlib", "empty.c", "-o", f"lib{library}.so.{version[:2]}", cwd=tmp_path)
    paths = {"LD_LIBRARY_PATH": tmp_path, "PYTHONPATH": f"{tmp_path}:{CHECKOUT / 'tests/stand_in'}"}
    assert (
        int(call(sys.executable, SCRIPT, "tensorrt_bindings", env=environment({**paths, "STAND_IN_VERSION": version})))
        > 45
    )


@pytest.mark.skipif(platform.machine() != "x86_64", reason="TensorRT for RTX is not installed here")
def test_every_name_and_argument_exists_in_tensorrt_for_rtx():
    env = environment({"PYTHONPATH": CHECKOUT / "tests/stand_in", "STAND_IN_VERSION": "1.7"})
    assert int(call(sys.executable, SCRIPT, "tensorrt_rtx", env=env)) > 45
