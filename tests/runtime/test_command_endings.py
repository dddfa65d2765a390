"""What a command prints of its arguments when it fails, and how soon it stops."""

import os
import signal
import subprocess

import pytest

from edgecap.cli.private_arguments import original, with_stand_ins
from edgecap_runtime import EdgecapError
from edgecap_runtime.camera.photos import read_photo
from tests.helpers import EDGECAP, in_process

ADDRESSES = [
    "rtsp://me:hunter/2@cam.test/live",
    "http://cam.test/photo.jpg?key=hunter",
    "me:hunter@cam.test/live",
    "cam.test/user=me&password=hunter",
    "rtspsrc location=cam.test user-pw=hunter ! appsink",
]


@pytest.mark.parametrize("address", ADDRESSES)
@pytest.mark.parametrize(
    "line",
    [
        ["caption", "{}"],
        ["teach", "my mug", "{}"],
        ["run", "{}"],
        ["caption", "a.jpg", "--backend={}"],
        ["run", "--model", "--camera", "{}"],
        ["score", "{}", "--references", "{}"],
        ["{}"],
    ],
)
def test_no_failure_prints_a_password(line, address):
    result = in_process(*(each.format(address) for each in line))
    assert result.returncode
    assert "hunter" not in result.stdout + result.stderr


def test_the_camera_gets_its_address_and_other_arguments_are_left_alone():
    assert [original(*with_stand_ins([address])) for address in ADDRESSES] == ADDRESSES
    others = ["runs/pass=2", "a@2x.png", "photos//a.jpg", "plughw:CARD=Set", "Note: is it me@home", "See http://a.test"]
    assert with_stand_ins(others) == others


def test_the_python_call_prints_no_password():
    with pytest.raises(EdgecapError, match=r"^rtsp://cam\.test/live does not exist"):
        read_photo("rtsp://me:hunter@cam.test/live")


def test_the_first_ctrl_c_ends_a_read_that_blocks(bundle):
    source, sink = os.pipe()
    command = [*EDGECAP, "caption", "--model", bundle, "--threads", "1", "/dev/stdin"]
    with subprocess.Popen(command, stdin=source) as process, open(sink, "wb") as photo:  # noqa: PTH123
        os.close(source)
        photo.write(bytes(1 << 20))  # more than a pipe holds, so this returns once the photo is being read
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 128 + signal.SIGINT
