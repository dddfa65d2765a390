"""The backend's tests are worth only as much as the stand-in's strictness, so each rule is broken on purpose."""

import numpy as np
import pytest

from edgecap_runtime.model.backends.tensorrt.engine_cache import EngineCache
from edgecap_runtime.model.bundle import open_bundle


@pytest.fixture
def backend(stand_in, bundle):
    engines = EngineCache(open_bundle(bundle))
    engines.build()
    backend = engines.load()
    backend.encode(np.zeros((64, 64, 3), np.uint8))
    backend.step(1)
    yield backend
    backend.close()


def copy_too_much(backend, cuda):
    cuda.memcpy_htod_async(backend._buffers["words"].device, backend._buffers["hidden"].host, backend._stream)
    backend._stream.synchronize()


def overlap(backend, cuda):
    backend._queue(1, 1, scores=int(backend._buffers["regions"].device) + 256)


def write_while_sending(backend, cuda):
    backend._upload("words", np.array(1))
    backend._buffers["words"].host[:] = 2
    backend._stream.synchronize()


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (copy_too_much, "do not fit"),
        (overlap, "share memory"),
        (write_while_sending, "written before"),
        (lambda backend, cuda: cuda.memcpy_htod_async(0, np.zeros(8), backend._stream), "not page-locked"),
        (lambda backend, _: backend._contexts["step"].execute_async_v3(0), "default stream"),
        (lambda backend, _: backend._contexts["step"].set_tensor_address("words", 256.0), "must be an int"),
        (lambda backend, _: backend._session.close(), "while pushed"),
    ],
)
def test_misuse_is_caught(stand_in, backend, misuse, message):
    with backend._session.current(), pytest.raises(stand_in.cuda.Violation, match=message):
        misuse(backend, stand_in.cuda)
    stand_in.cuda.violations.clear()


def test_missing_and_misaligned_addresses_fail_and_early_reads_are_poison(stand_in, backend):
    words = backend._buffers["words"]
    with backend._session.current():
        ran = backend._engines["step"].create_execution_context().execute_async_v3(backend._stream.handle)
        assert not ran
        assert not backend._contexts["step"].set_tensor_address("words", int(words.device) + 4)
        stand_in.cuda.memcpy_dtoh_async(words.host, words.device, backend._stream)
        assert (words.host == -1).all()
        backend._stream.synchronize()
        assert (words.host == 0).all()


def test_work_without_a_context_and_teardown_in_the_wrong_order_are_caught(stand_in, backend):
    with pytest.raises(stand_in.cuda.Violation, match="no current context"):
        backend._execute("encoder")
    with backend._session.current():
        backend._engines.clear()
        backend._contexts.clear()
    assert "IExecutionContext outlived what made it" in stand_in.cuda.violations
    stand_in.cuda.violations.clear()
