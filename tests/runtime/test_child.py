import math
import signal
import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from edgecap_runtime.errors import PhraseError
from edgecap_runtime.system import worker
from edgecap_runtime.system.child import Child, ChildFailedError
from tests.helpers import wait_for

SERVER = """
import contextlib, os, subprocess, time
from edgecap_runtime.errors import PhraseError
from edgecap_runtime.system.child import serve

def refuse():
    raise PhraseError("The cause.", "The fix.", "The details.")

def family():
    return os.getpid(), subprocess.Popen(["sleep", "60"]).pid

jobs = dict(refuse=refuse, family=family, hang=lambda: time.sleep(60), crash=lambda: os._exit(3), pid=os.getpid)
serve(lambda: contextlib.nullcontext(lambda job: jobs[job]()))
"""


@pytest.fixture
def child(tmp_path, monkeypatch):
    (tmp_path / "toy_server.py").write_text(SERVER)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    with closing(Child("The toy", "toy_server")) as child:
        yield child


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_an_error_crosses_the_pipe_with_its_class_and_fields(child):
    with pytest.raises(PhraseError) as caught:
        child.ask(math.inf, "refuse")
    assert (caught.value.cause, caught.value.fix, caught.value.details) == ("The cause.", "The fix.", "The details.")


@pytest.mark.parametrize(("job", "deadline_s", "cause"), [("hang", 0.1, "hung"), ("crash", 30, "crashed")])
def test_a_failure_is_named_and_the_next_request_gets_a_new_process(child, job, deadline_s, cause):
    first = child.ask(30, "pid")
    with pytest.raises(ChildFailedError, match=f"The toy {cause}"):
        child.ask(deadline_s, job)
    assert child.ask(30, "pid") != first


def test_a_stopped_child_and_its_own_child_die_with_a_killed_parent(child):
    program = (
        "from edgecap_runtime.system.child import Child\n"
        "child = Child('The toy', 'toy_server')\n"
        "print(*child.ask(30, 'family'), flush=True)\n"
        "input()"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        family = [psutil.Process(int(pid)) for pid in parent.stdout.readline().split()]
        family[0].send_signal(signal.SIGSTOP)
        parent.kill()
    try:
        assert wait_for(lambda: all(map(has_ended, family)), 10)
    finally:
        for each in family:
            if not has_ended(each):
                each.kill()


def test_backoff_doubles_up_to_its_limit_and_starts_again_after_a_quiet_time(monkeypatch):
    times = iter([0, 1, 2, 3, 4, 30])
    monkeypatch.setattr(worker, "time", type("Clock", (), {"monotonic": lambda: next(times)}))
    backoff = worker.Backoff(longest_s=2)
    assert [backoff.next_delay_s() for _ in range(6)] == [0.25, 0.5, 1, 2, 2, 0.25]
