import gc
import multiprocessing
import os
import signal
import time
import weakref

import pytest
import torch

from edgecap_export.background import in_background


def test_the_job_runs_in_another_process_though_pytorch_has_used_its_threads():
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    ones = torch.ones(1000, 1000)
    expected = float(ones.exp().sum())
    with in_background(lambda: (os.getpid(), float(ones.exp().sum()))) as result:
        pid, total = result()
    assert torch.get_num_threads() == 2
    torch.set_num_threads(threads)
    assert pid != os.getpid()
    assert total == pytest.approx(expected)


def test_the_jobs_error_is_raised_in_the_caller_and_printed_nowhere(capfd):
    with pytest.raises(ZeroDivisionError), in_background(lambda: 1 / 0) as result:
        result()
    assert capfd.readouterr().err == ""


def test_the_caller_does_the_job_if_the_fork_is_killed():
    caller = os.getpid()

    def job():
        if os.getpid() != caller:
            os.kill(os.getpid(), signal.SIGKILL)
        return os.getpid()

    with in_background(job) as result:
        assert result() == caller


def test_the_fork_ends_with_a_block_that_fails():
    before = set(multiprocessing.active_children())
    with pytest.raises(KeyError), in_background(lambda: time.sleep(600)):
        raise KeyError
    assert set(multiprocessing.active_children()) == before


def test_the_fork_leaves_the_callers_garbage_to_the_caller():
    """An ONNX Runtime session in it would hang the fork, waiting for its threads."""
    held = torch.nn.Identity()
    held.cycle = [held]
    is_alive = weakref.ref(held)
    gc.collect()  # so that only a full collection reaches it
    del held

    def job():
        gc.collect()
        return is_alive() is not None

    with in_background(job) as result:
        assert result()
    gc.collect()
    assert is_alive() is None
