"""The installer's steps that need a board, one at a time. apt and pip are functions that print their arguments."""

import re
import shlex
import sys

import pytest

from edgecap_runtime.settings import load_settings
from tests.helpers import CHECKOUT, call, edgecap, environment

SET_UP = r"""
source "$1/device/install.sh"
prefix=$2 board=$3 python=$4
home=$prefix/opt/edgecap release=$prefix/opt/edgecap/releases/new
mkdir -p "$release/venv/bin"
ln -sf "$python" "$release/venv/bin/python"
apt-get() { echo "apt-get $*"; }
apt-cache() { :; }
dpkg-query() { [ "$4" = nvidia-l4t-core ] && echo 36.4.3; }
ldconfig() { :; }
pip_install() { echo "pip $*"; }
"""
SWITCH = 'standard_settings >"$release/standard-settings.toml"; write_unit; switch_to_release'
NO_DLA = "raise ImportError('libnvdla_compiler.so: cannot open shared object file')"


def steps(root, board, commands, tensorrt=""):
    (root / "tensorrt.py").write_text(tensorrt)
    script = ["bash", "-c", SET_UP + commands, "steps", CHECKOUT, root, board, sys.executable]
    return call(*script, env=environment({"PYTHONPATH": root}), cwd=root)


def plug_in(root, sensor):
    (root / "sys/bus/i2c/devices/10-0010").mkdir(parents=True, exist_ok=True)
    (root / "sys/bus/i2c/devices/10-0010/name").write_text(f"{sensor}\n")


def installed_settings(root):
    return load_settings(root / "etc/edgecap/settings.toml", {})


@pytest.mark.parametrize(
    ("board", "own"), [("jetson", {"python3-dev"}), ("raspberry-pi", {"python3-lgpio", "gstreamer1.0-libcamera"})]
)
def test_apt_provides_what_pip_cannot(tmp_path, board, own):
    asked = steps(tmp_path, board, "install_system_packages")
    assert {"python3-evdev", "alsa-utils", "libasound2-plugins", *own} <= set(asked.split())
    assert "dla-compiler" not in asked


def test_the_library_that_some_jetpack_images_lack_is_installed_in_the_systems_version(tmp_path):
    assert "nvidia-l4t-dla-compiler=36.4.3" in steps(tmp_path, "jetson", "install_system_packages", NO_DLA)


def test_a_jetson_gets_its_cameras_plugins_or_is_told_that_it_lacks_them(tmp_path):
    assert "nvidia-l4t-gstreamer=36.4.3" in steps(tmp_path, "jetson", "install_system_packages")
    refused = 'apt-get() { [[ $* != *l4t-gstreamer* ]]; }; install_system_packages; echo "$camera_fault"'
    assert "only a USB camera" in steps(tmp_path, "jetson", refused)


@pytest.mark.parametrize(
    ("board", "sensor", "limit"),
    [
        ("jetson", "imx219", 'exposuretimerange="34000 33000000"'),
        ("raspberry-pi", "imx708", "framerate=30/1,format=BGR ! videorate max-rate=15"),
        ("raspberry-pi", "ov5647", "framerate=15/1,format=BGR"),
    ],
)
def test_an_exposure_is_held_to_33_ms_where_the_sensor_can(tmp_path, board, sensor, limit):
    plug_in(tmp_path, sensor)
    steps(tmp_path, board, SWITCH)
    assert all(limit in pipeline for pipeline in installed_settings(tmp_path).camera.names[:-1])


def test_the_rest_of_a_raspberry_pis_pipeline_gives_every_other_frame_to_the_systems_opencv():
    pipeline = load_settings(CHECKOUT / "device/raspberry-pi.toml", {}).camera.names[0]
    pipeline = "videotestsrc num-buffers=12 pattern=red !" + pipeline.partition("!")[2].replace("drop=true", "")
    script = "import cv2, sys\nc = cv2.VideoCapture(sys.argv[1], cv2.CAP_GSTREAMER)\n"
    script += "while (frame := c.read()[1]) is not None: print(*frame[0, 0], *frame.shape)"
    frames = call("/usr/bin/python3", "-Ic", script, pipeline, timeout=60).splitlines()
    assert set(frames) == {"0 0 255 1296 2304 3"}
    assert len(frames) in (6, 7)


@pytest.mark.parametrize(
    ("tensorrt", "pip", "fault"),
    [
        ("", "true", "^$"),
        ("", "false", "pycuda did not compile"),
        (NO_DLA, "true", "libnvdla_compiler.so.*package nvidia-l4t-dla-compiler"),
        ("import os; os.kill(os.getpid(), 9)", "true", "TensorRT cannot be imported .it crashes"),
    ],
)
def test_a_broken_gpu_library_is_named_once_and_the_service_keeps_to_the_cpu(tmp_path, tensorrt, pip, fault):
    commands = f'pip_install() {{ {pip}; }}; install_pycuda; {SWITCH}; echo "$gpu_fault"'
    named = steps(tmp_path, "jetson", commands, tensorrt).strip()
    assert re.search(fault, named)
    unit = (tmp_path / "etc/systemd/system/edgecap.service").read_text()
    assert shlex.split(re.search(r"^ExecStart=(.*)\\", unit, re.MULTILINE)[1])[1:] == [
        "run",
        *(["--backend", "cpu"] if named else []),
    ]


@pytest.mark.parametrize(
    ("board", "sensor", "size"),
    [
        ("jetson", "imx219", (1640, 1232)),
        ("raspberry-pi", "imx708", (2304, 1296)),
        ("raspberry-pi", "imx219", (1600, 1200)),
    ],
)
def test_every_csi_pipeline_asks_for_the_sensors_whole_view(tmp_path, board, sensor, size):
    plug_in(tmp_path, sensor)
    steps(tmp_path, board, SWITCH)
    *pipelines, last = installed_settings(tmp_path).camera.names
    assert set(re.findall(r"width=(\d+),height=(\d+)", " ".join(pipelines))) == {tuple(map(str, size))}
    assert last == "usb"


def test_a_raspberry_pi_asks_for_autofocus_by_both_its_names_and_has_loudness_buttons():
    settings = load_settings(CHECKOUT / "device/raspberry-pi.toml", {})
    starts = [name.partition(" !")[0] for name in settings.camera.names[:3]]
    newest = "libcamerasrc af-mode=continuous ae-exposure-mode=short"
    assert starts == [newest, "libcamerasrc auto-focus-mode=continuous", "libcamerasrc"]
    for buttons in (settings.controls.gpio, settings.controls.keys):
        assert {"louder", "quieter"} <= {binding.hold for binding in buttons.values()}


@pytest.mark.parametrize("is_edited", [False, True])
def test_an_upgrade_replaces_only_settings_that_were_never_edited(tmp_path, is_edited):
    steps(tmp_path, "raspberry-pi", f'release=$home/releases/old; mkdir "$release"; {SWITCH}')
    with (tmp_path / "etc/edgecap/settings.toml").open("a") as file:
        file.write("# mine\n" * is_edited)
    plug_in(tmp_path, "imx219")
    steps(tmp_path, "raspberry-pi", SWITCH)
    assert ("width=1600" in installed_settings(tmp_path).camera.names[0]) != is_edited


@pytest.mark.parametrize(
    ("settings", "has_network"),
    [("", False), ('[server]\nurl = "http://127.0.0.1:8080/v1"', True), ('[server]\nurl = "nonsense"', False)],
)
def test_only_a_server_in_the_settings_opens_the_services_network(tmp_path, settings, has_network):
    (tmp_path / "etc/edgecap").mkdir(parents=True)
    (tmp_path / "etc/edgecap/settings.toml").write_text(settings)
    wrapper = tmp_path / "python"  # a link would not find this environment's packages
    wrapper.write_text(f'#!/bin/sh\nshift\nexec "{sys.executable}" -c "$@"\n')
    wrapper.chmod(0o755)
    steps(tmp_path, "raspberry-pi", f'ln -sf "$prefix/python" "$release/venv/bin/python"; {SWITCH}')
    unit = (tmp_path / "etc/systemd/system/edgecap.service").read_text()
    families = re.search(r"^RestrictAddressFamilies=(.*)", unit, re.MULTILINE)[1].split()
    assert families == ["AF_UNIX", "AF_NETLINK", *(["AF_INET", "AF_INET6"] if has_network else [])]


def update(root, name, starts="true", program=None, bundle="the same"):
    """Installs a release whose unit and standard settings hold its name. `starts` stands in for systemd."""
    return steps(
        root,
        "raspberry-pi",
        f"""release=$home/releases/{name}; mkdir -p "$release/bundle"
        packages=$release/venv/lib/python3.11/site-packages
        mkdir -p "$packages"/edgecap{{,_export,_runtime}}
        echo "{program or name}" >"$packages/edgecap_runtime/app.py"
        echo "{bundle}" >"$release/bundle/manifest.json"
        echo "# {name}" | tee "$release/standard-settings.toml" >"$release/edgecap.service"
        restart_service() {{ {starts}; }}
        (start_release) 2>&1 || true
        remove_unused_releases""",
    )


def in_use(root):
    """The release, its unit and its settings."""
    files = (root / "etc" / name for name in ("systemd/system/edgecap.service", "edgecap/settings.toml"))
    return {(root / "opt/edgecap/current").resolve().name, *(each.read_text().strip("# \n") for each in files)}


def roll_back(root):
    return edgecap("--roll-back", "--prefix", root, command=[CHECKOUT / "device/install.sh"])


def test_one_command_goes_back_and_again_goes_forward_and_only_two_releases_are_kept(tmp_path):
    update(tmp_path, "one")
    assert "no earlier release" in roll_back(tmp_path).stderr
    update(tmp_path, "two")
    update(tmp_path, "three")
    assert sorted(each.name for each in (tmp_path / "opt/edgecap/releases").iterdir()) == ["three", "two"]
    for expected in ("two", "three"):
        assert roll_back(tmp_path).returncode == 0
        assert in_use(tmp_path) == {expected}


@pytest.mark.parametrize(("bundle", "way_back"), [("the same", "one"), ("another", "two")])
def test_installing_the_same_thing_again_keeps_the_way_back(tmp_path, bundle, way_back):
    update(tmp_path, "one")
    update(tmp_path, "two")
    update(tmp_path, "again", program="two", bundle=bundle)
    assert in_use(tmp_path) == {"again"}
    assert roll_back(tmp_path).returncode == 0
    assert in_use(tmp_path) == {way_back}


def test_a_mistyped_option_is_called_unknown():
    result = edgecap("--rollback", command=[CHECKOUT / "device/install.sh"])
    assert (result.returncode, "Unknown option --rollback" in result.stderr) == (1, True)


def test_an_update_that_does_not_start_leaves_the_old_release_running_and_the_one_before_it_kept(tmp_path):
    update(tmp_path, "one")
    update(tmp_path, "two")
    said = update(tmp_path, "three", starts='[ "$home/current" -ef "$home/releases/two" ]')
    assert "the one from before is running again" in said
    assert in_use(tmp_path) == {"two"}
    assert sorted(each.name for each in (tmp_path / "opt/edgecap/releases").iterdir()) == ["one", "two"]


def test_an_update_that_is_interrupted_as_it_starts_can_be_gone_back_from(tmp_path):
    update(tmp_path, "one")
    update(tmp_path, "two", starts="exit 130")
    assert roll_back(tmp_path).returncode == 0
    assert in_use(tmp_path) == {"one"}


def test_a_release_from_an_installer_that_kept_no_unit_can_be_gone_back_to(tmp_path):
    update(tmp_path, "one")
    (tmp_path / "opt/edgecap/current/edgecap.service").unlink()
    update(tmp_path, "two")
    assert roll_back(tmp_path).returncode == 0
    assert in_use(tmp_path) == {"one"}


@pytest.mark.parametrize("could_listen", [False, True])
def test_a_failed_download_stops_only_an_update_that_would_take_listening_away(tmp_path, could_listen):
    if could_listen:
        (tmp_path / "opt/edgecap/current/venv/share/edgecap/speech/recogniser-0").mkdir(parents=True)
    said = steps(tmp_path, "jetson", "speech_fault=Failed.; (check_speech_models) 2>&1 || true")
    assert ("nothing was changed" in said) == could_listen
