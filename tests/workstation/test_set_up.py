"""What `make setup` asks of pip, which here only prints its arguments."""

import re
import shutil
import sys

import msgspec
import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from tests.helpers import CHECKOUT, edgecap

PROJECT = msgspec.toml.decode((CHECKOUT / "pyproject.toml").read_bytes())["project"]


def write_script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def make(folder, *arguments):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(CHECKOUT / name, folder)
    write_script(folder / "scripts/system-packages.sh", "#!/bin/sh")
    return edgecap(*arguments, command=["make"], cwd=folder, env={"PATH": f"{folder}:/usr/bin:/bin", "MAKEFLAGS": ""})


def set_up(folder, machine, pip_status=0):
    write_script(folder / "uname", f"#!/bin/sh\necho {machine}")
    write_script(folder / ".venv/bin/pip", "")
    write_script(folder / ".venv/bin/python", f'#!/bin/sh\necho "$*"\nexit {pip_status}')
    result = make(folder, "setup")
    return result, re.findall(r"constraints\.txt (.*)", result.stderr)


def test_only_arm_gets_the_cpu_build_of_pytorch_first(tmp_path):
    cpu_build = "--no-deps --index-url https://download.pytorch.org/whl/cpu torch"
    assert set_up(tmp_path / "arm", "aarch64")[1] == [cpu_build, "--editable ."]
    assert set_up(tmp_path / "pc", "x86_64")[1] == ["--editable ."]


def test_arm_never_falls_back_on_the_cuda_build(tmp_path):
    result, installs = set_up(tmp_path, "aarch64", pip_status=1)
    assert (result.returncode, len(installs)) == (2, 1)
    assert "Cannot install PyTorch's CPU build" in result.stderr


@pytest.mark.parametrize("minor", [9, 10, 14, 15])
def test_make_stops_on_the_pythons_that_pip_would_refuse(tmp_path, minor):
    python = f"import sys\nsys.version_info = (3, {minor}, 0)\nif sys.argv[1] == '-c': exec(sys.argv[2])"
    write_script(tmp_path / "python", f"#!{sys.executable}\n{python}")
    result = make(tmp_path, ".venv/bin/pip", "PYTHON=./python")
    assert ("needs Python" not in result.stderr) == (f"3.{minor}.0" in SpecifierSet(PROJECT["requires-python"]))
    assert (result.returncode == 0) == (minor in (10, 14))


def test_pip_takes_no_newer_pytorch_than_the_tests_have():
    major, minor = re.search(r"^torch==(\d+)\.(\d+)", (CHECKOUT / "constraints.txt").read_text(), re.MULTILINE).groups()
    (torch,) = [each for each in map(Requirement, PROJECT["dependencies"]) if each.name == "torch"]
    assert f"{major}.{minor}.0" in torch.specifier
    assert f"{major}.{int(minor) + 1}.0" not in torch.specifier
