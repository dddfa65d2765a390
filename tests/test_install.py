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


def install(source, prefix):
    venv.create(prefix, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", prefix / "bin/python"]
    call(*pip, "install", "-q", "--no-deps", "--no-compile", "--ignore-installed", source)
    (packages,) = prefix.glob("lib/*/site-packages")
    return packages


def package_files(*folders):
    return {path.relative_to(each.parent) for each in folders for path in each.rglob("*") if path.is_file()}


def test_an_install_from_git_has_every_file_of_the_packages(repository, tmp_path):
    packages = install(f"git+{repository.as_uri()}", tmp_path / "venv")
    sources = [repository / name for name in ("edgecap", "export/edgecap_export", "runtime/edgecap_runtime")]
    assert package_files(*(packages / each.name for each in sources)) == package_files(*sources)


def test_an_installed_wheel_speaks_and_then_works_offline(repository, tmp_path):
    call(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", repository)
    (wheel,) = tmp_path.glob("dist/*.whl")
    assert wheel.stat().st_size < 95e6
    prefix = tmp_path / "my environment"
    packages = install(wheel, prefix)
    # Borrow the dependencies, which take minutes to install. The editable edgecap is not found this way.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    video = write_video(tmp_path / "cat.mp4", [cv2.imread(str(SAMPLES / "cat.jpg"))] * 10)

    def run(**env):
        arguments = ["run", "--video", video, "--audio-out", "heard.wav", "--json"]
        env["XDG_CACHE_HOME"] = tmp_path / "cache"
        command = ["env", f"PYTHONPATH={env.get('PYTHONPATH', '')}", prefix / "bin/edgecap"]  # not the checkout's
        result = edgecap(*arguments, command=command, cwd=tmp_path, env=env)
        assert "cat" in json_lines(result)[0]["text"]
        assert loud_seconds(read_wav(tmp_path / "heard.wav")) > 0.5

    run()
    run(**offline(tmp_path / "offline"))
