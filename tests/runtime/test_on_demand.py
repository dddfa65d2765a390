import math
import os
import signal
import time
from concurrent.futures import CancelledError
from contextlib import closing
from functools import partial

import psutil
import pytest

from edgecap_runtime.errors import EdgecapError, PhraseError
from edgecap_runtime.system.child import ChildFailedError
from edgecap_runtime.system.on_demand import OnDemand
from tests.helpers import CHECKOUT, wait_for


def count(seen):
    """The engine is a list, so this tells which child it is, and how many jobs that has had."""
    seen.append(None)
    return os.getpid(), len(seen)


def hang(marker, _):
    marker.touch()
    time.sleep(999)


def spin(_):
    end = time.monotonic() + 0.6
    while time.monotonic() < end:
        pass
    return "done"


def doze(_):
    time.sleep(2)
    return "done"


def fail(error, _):
    raise error


@pytest.fixture
def child(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT), prepend=":")
    with closing(OnDemand("The toy", list)) as child:
        yield child


def test_it_starts_with_its_first_job_and_runs_them_in_order(child):
    assert child.pid is None
    futures = [child.submit(count, 60) for _ in range(3)]
    assert [each.result() for each in futures] == [(child.pid, 1), (child.pid, 2), (child.pid, 3)]


def test_it_ends_when_idle_and_comes_back(child):
    child._kept_s = 0.05
    first, _ = child.submit(count, 60).result()
    wait_for(lambda: not psutil.pid_exists(first))
    second, jobs = child.submit(count, 60).result()
    assert (second != first, jobs) == (True, 1)


def test_a_refusal_keeps_the_child_and_any_other_error_replaces_it(child):
    pid, _ = child.submit(count, 60).result()
    with pytest.raises(PhraseError, match="Not that"):
        child.submit(partial(fail, PhraseError("Not that.")), 60).result()
    assert child.submit(count, 60).result() == (pid, 2)
    with pytest.raises(EdgecapError, match="Broken"):
        child.submit(partial(fail, EdgecapError("Broken.")), 60).result()
    assert child.submit(count, 60).result()[1] == 1


@pytest.mark.parametrize(("accident", "told"), [(signal.SIGKILL, "was killed"), (signal.SIGSTOP, "hung")])
def test_a_dead_or_hung_child_fails_one_job(child, accident, told):
    child.start().result()
    os.kill(child.pid, accident)
    with pytest.raises(ChildFailedError, match=f"The toy {told}"):
        child.submit(count, 1).result()
    assert child.submit(count, 60).result()[1] == 1


def test_a_job_that_leaves_the_processor_idle_has_hung_unless_it_may_wait(child, monkeypatch):
    monkeypatch.setattr("edgecap_runtime.system.child._WATCH_EVERY_S", 0.1)
    assert child.submit(spin, math.inf).result() == "done"
    with pytest.raises(ChildFailedError, match="The toy hung"):
        child.submit(doze, math.inf).result()
    with closing(OnDemand("The client", list, computes=False)) as client:
        assert client.submit(doze, math.inf).result() == "done"


def test_cancelling_ends_a_job_that_runs_and_drops_one_that_waits(child, tmp_path):
    running = child.submit(partial(hang, tmp_path / "begun"), 999)
    waiting = child.submit(count, 60)
    wait_for((tmp_path / "begun").exists)
    child.cancel(waiting)
    child.cancel(running)
    assert child.submit(count, 60).result()[1] == 1
    assert isinstance(running.exception(), ChildFailedError)
    with pytest.raises(CancelledError):
        waiting.result()


def test_cancelling_while_the_engine_opens_keeps_the_engine(child, tmp_path):
    abandoned = child.submit(partial(hang, tmp_path / "begun"), 999)
    pid = wait_for(lambda: child.pid)
    os.kill(pid, signal.SIGSTOP)  # Python takes far longer to start than this took to see it
    child.cancel(abandoned)
    os.kill(pid, signal.SIGCONT)
    _, jobs = child.submit(count, 60).result()
    assert jobs == 1
    assert child.pid == pid or (tmp_path / "begun").exists()
