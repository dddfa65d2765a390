"""edgecap as a user gets it: installed away from the checkout."""

import shutil
import sys
import sysconfig
import venv

import cv2
import pytest

from edgecap_export.parity import SAMPLES
from tests.helpers import CHECKOUT, call, edgecap, json_lines, loud_seconds, offline, read_wav, write_video


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A repository of the working tree as it is now, committed or not."""
    folder = tmp_path_factory.mktemp("repository")
    for name in call("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT).splitlines():
        if (CHECKOUT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Snapshot", "--no-gpg-sign"]):
        call("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *step, cwd=folder)
    return folder


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_speaks_and_then_works_offline(repository, tmp_path, route):
    source = f"git+{repository.as_uri()}"
    if route == "wheel":
        call(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", repository)
        (source,) = tmp_path.glob("dist/*.whl")
    prefix = tmp_path / "my environment"
    venv.create(prefix, symlinks=True)
    call(sys.executable, "-m", "pip", "--python", prefix / "bin/python", "install", "-q", "--no-deps", source)
    # Borrow the dependencies, which take minutes to install. The editable edgecap is not found this way.
    (packages,) = prefix.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    video = write_video(tmp_path / "cat.mp4", [cv2.imread(str(SAMPLES / "cat.jpg"))] * 10)

    def run(**env):
        arguments = ["run", "--video", video, "--audio-out", "heard.wav", "--json"]
        env["XDG_CACHE_HOME"] = tmp_path / "cache"
        result = edgecap(*arguments, command=[prefix / "bin/edgecap"], cwd=tmp_path, env=env)
        assert "cat" in json_lines(result)[0]["text"]
        assert loud_seconds(read_wav(tmp_path / "heard.wav")) > 0.5

    run()
    run(**offline(tmp_path / "offline"))
