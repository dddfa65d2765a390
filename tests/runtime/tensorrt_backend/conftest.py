import gc
import importlib
import sys

import pytest

from edgecap_runtime.model.backends.tensorrt import gpu
from tests.helpers import CHECKOUT

STAND_IN = CHECKOUT / "tests/stand_in"


class StandIn:
    """Puts the stand-in before any real TensorRT, in this process and its children."""

    def __init__(self, monkeypatch, folder):
        self._monkeypatch, self._faults = monkeypatch, folder / "faults"
        self.break_with()
        monkeypatch.syspath_prepend(STAND_IN)
        monkeypatch.setenv("PYTHONPATH", str(STAND_IN), prepend=":")
        monkeypatch.setenv("STAND_IN_FAULTS", str(self._faults))
        self.cuda = importlib.import_module("pycuda.driver")
        self.use("10.3.0")

    def use(self, version):
        self._monkeypatch.setenv("STAND_IN_VERSION", version)
        sys.modules.pop("tensorrt", None)
        self.trt = importlib.import_module("tensorrt")

    def use_rtx(self):
        """As if TensorRT for RTX were the only one installed."""
        self.use("1.7.1")
        self._monkeypatch.setitem(sys.modules, gpu.RTX, self.trt)
        self._monkeypatch.setattr(gpu, "has_module", lambda name: name != "tensorrt")

    def break_with(self, *faults):
        self._faults.write_text(" ".join(faults))


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def stand_in(monkeypatch, tmp_path):
    names = ("tensorrt", "pycuda", "pycuda.driver")
    real = {name: sys.modules.pop(name) for name in names if name in sys.modules}
    stand_in = StandIn(monkeypatch, tmp_path)
    yield stand_in
    if stand_in.cuda.live_objects:
        gc.collect()
    stand_in.cuda.check_clean()
    for name in names:
        del sys.modules[name]
    sys.modules.update(real)
    assert stand_in.cuda.violations == []


@pytest.fixture(params=["10.3.0", "10.16.0", "11.4.0", pytest.param("real", marks=pytest.mark.gpu)])
def any_gpu(request):
    """Each supported TensorRT as a stand-in, or with `pytest -m gpu` this machine's own."""
    if request.param != "real":
        request.getfixturevalue("stand_in").use(request.param)
    return request.param
