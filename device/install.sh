#!/usr/bin/env bash
# Installs edgecap as a service on a Jetson Orin or a Raspberry Pi 5. docs/device.md is the guide.
#
# Each run makes a whole new release beside the old one, tries it, flushes it to disk, and only then moves the
# `current` link. So it is safe to run twice, and a failure or a power cut leaves the old release working.
# The `previous` link keeps the release before, to go back to. Nothing here touches the wearer's data.
set -euo pipefail
umask 022

usage="Usage: sudo device/install.sh --bundle DIR [--board jetson|raspberry-pi] [--python PATH] [--prefix DIR]
       sudo device/install.sh --roll-back [--prefix DIR]"
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
checkout=$(dirname "$here")
bundle="" board="" prefix="" python=/usr/bin/python3
rolls_back=""
gpu_fault="" # why a Jetson cannot use TensorRT, if it cannot
camera_fault="" # why a Jetson cannot use a CSI camera, if it cannot
speech_fault="" # why a model for listening or a voice is missing, if one is

say() { echo "$*" >&2; }
fail() { say "install.sh: $*"; exit 1; }

read_arguments() {
    while [ $# -gt 0 ]; do
        case $1 in
            -h | --help) echo "$usage"; exit 0 ;;
            --roll-back) rolls_back=yes; shift; continue ;;
            --bundle | --board | --python | --prefix) [ $# -ge 2 ] || fail "$1 needs a value. $usage" ;;
        esac
        case $1 in
            --bundle) bundle=$2 ;;
            --board) board=$2 ;;
            --python) python=$2 ;;
            --prefix) prefix=$(realpath -m -- "$2") ;;
            *) fail "Unknown option $1. $usage" ;;
        esac
        shift 2
    done
    [[ $prefix != *[\"\'\\\$%\&\|]* ]] || fail "A unit file cannot hold the path $prefix. Choose a plainer --prefix."
    [ -n "$prefix" ] || [ "$(id -u)" -eq 0 ] || fail "This needs root. $usage"
    home=$prefix/opt/edgecap
    if [ -n "$rolls_back" ]; then
        [ -z "$bundle" ] || fail "--roll-back goes back to the bundle of that release, and takes no other."
        has_previous || fail "There is no earlier release to go back to."
        return
    fi
    bundle=${bundle:-$home/current/bundle}
    [ -f "$bundle/manifest.json" ] ||
        fail "No bundle at $bundle. Make one with 'edgecap export --int8 -o DIR', copy it here, and pass --bundle DIR."
    if [ -z "$board" ]; then
        if [ -f /etc/nv_tegra_release ]; then
            board=jetson
        elif grep -qsa "Raspberry Pi" /proc/device-tree/model; then
            board=raspberry-pi
        fi
    fi
    [ -f "$here/$board.toml" ] || fail "This board is not known. Pass --board jetson or --board raspberry-pi."
}

has_previous() {
    [ -d "$home/previous" ] && ! [ "$home/previous" -ef "$home/current" ]
}

apt_install() {
    DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "$@"
}

is_installed() {
    dpkg-query -W -f '${Status}' "$1" 2>/dev/null | grep -q "ok installed"
}

# Its version must be that of the flashed system.
install_from_nvidia() {
    apt-get update -qq
    apt_install "$1=$(dpkg-query -W -f '${Version}' nvidia-l4t-core)"
}

install_system_packages() {
    local missing=() package
    # PyPI has no evdev wheel for Arm. Without libasound2-plugins, ALSA resamples with no filter.
    local packages=(espeak-ng alsa-utils libasound2-plugins python3-venv python3-evdev gstreamer1.0-plugins-base)
    if [ "$board" = jetson ]; then
        # JetPack's own OpenCV and TensorRT, and what compiling pycuda takes.
        packages+=(build-essential python3-dev python3-numpy)
        "$python" -sc 'import importlib.util as u; exit(not (u.find_spec("cv2") and u.find_spec("tensorrt")))' &&
            [ -x /usr/local/cuda/bin/nvcc ] || packages+=(nvidia-jetpack)
    else
        packages+=(python3-opencv gstreamer1.0-libcamera)
        # Only Raspberry Pi's own archive has it.
        if [ -f /etc/rpi-issue ] || apt-cache show python3-lgpio >/dev/null 2>&1; then
            packages+=(python3-lgpio)
        else
            say "This system has no python3-lgpio, so buttons on GPIO pins will not work. A headset's will."
        fi
    fi
    for package in "${packages[@]}"; do
        is_installed "$package" || missing+=("$package")
    done
    if [ ${#missing[@]} -gt 0 ]; then
        apt-get update -qq
        apt_install "${missing[@]}"
    fi
    [ "$board" = jetson ] || return 0
    # Some JetPack 6 images lack a library that TensorRT links to.
    if [[ $("$python" -sc 'import tensorrt' 2>&1) = *libnvdla_compiler* ]]; then
        install_from_nvidia nvidia-l4t-dla-compiler || true # named later
        ldconfig
    fi
    is_installed nvidia-l4t-gstreamer || install_from_nvidia nvidia-l4t-gstreamer ||
        camera_fault="nvidia-l4t-gstreamer could not be installed, so only a USB camera will work."
}

pip_install() {
    "$release/venv/bin/python" -s -m pip install --quiet --no-warn-script-location "$@"
}

install_python_packages() {
    local numpy intruder
    numpy=$("$python" -sc 'import cv2, numpy; print(numpy.__version__)') ||
        fail "$python cannot import the system's OpenCV and NumPy. Install them with apt, and remove pip's copies."
    "$python" -m venv --system-site-packages "$release/venv"
    "$here/constraints.sh" "$numpy" >"$release/constraints.txt"
    # pip builds in place, and must leave nothing of root's in the checkout. Only PyTorch can use the checkpoints.
    mkdir "$release/source"
    tar -c -C "$checkout" --exclude=__pycache__ --exclude='edgecap/weights/*/*.safetensors' \
        pyproject.toml README.md LICENSE edgecap export runtime | tar -x -C "$release/source"
    pip_install 'pip>=25.1' # for --group
    pip_install --constraint "$release/constraints.txt" --group "$release/source/pyproject.toml:wearable"
    # RapidOCR asks for pip's OpenCV, and only its models are used, so it comes without its dependencies.
    pip_install --no-deps --group "$release/source/pyproject.toml:wearable-ocr" "$release/source"
    rm -r "$release/source"
    [ "$board" != jetson ] || install_pycuda
    for intruder in "$release"/venv/lib/python*/site-packages/{cv2,tensorrt,torch}; do
        [ ! -e "$intruder" ] || fail "pip installed $(basename "$intruder"), which the system must provide or do without."
    done
}

install_pycuda() {
    local said
    if ! said=$("$release/venv/bin/python" -sc 'import tensorrt' 2>&1); then
        said=${said##*$'\n'}
        gpu_fault="TensorRT cannot be imported (${said:-it crashes})."
        [[ $said != *libnvdla_compiler* ]] || gpu_fault+=" That library is in the package nvidia-l4t-dla-compiler."
        return
    fi
    say "Compiling pycuda, which takes a few minutes."
    PATH=/usr/local/cuda/bin:$PATH pip_install --constraint "$release/constraints.txt" pycuda ||
        gpu_fault="pycuda did not compile. It needs the package nvidia-jetpack."
}

# libcamera chooses a sensor's mode by the size that is asked for, and gives these 4:3 sensors a crop for a wide one.
standard_settings() {
    local edits=""
    if has_sensor 'imx219|imx477|ov5647'; then
        edits='s/width=2304,height=1296/width=1600,height=1200/'
    fi
    if has_sensor ov5647; then # its full size is no quicker
        edits+='; s|framerate=30/1|framerate=15/1|'
    fi
    sed "$edits" "$here/$board.toml"
}

has_sensor() {
    [ "$board" = raspberry-pi ] && grep -qsE "^($1)" "$prefix"/sys/bus/i2c/devices/*/name
}

try_release() {
    "$release/venv/bin/python" -sc '
import contextlib, pathlib, sys, numpy
import edgecap_runtime.live.startup
from edgecap_runtime import Captioner, EdgecapError
from edgecap_runtime.model.vlm_folder import IN_BUNDLE
from edgecap_runtime.reading.ocr import TextReader
from edgecap_runtime.settings import SpeechSettings
from edgecap_runtime.speech.voice import Voice
from edgecap_runtime.vlm.answerer import Answerer
frame = numpy.zeros((240, 320, 3), numpy.uint8)
try:
    Captioner.load(sys.argv[1]).caption(frame)
    TextReader().read(frame)
    with contextlib.closing(Voice(SpeechSettings())) as voice:
        voice.render("Ready.")
    if (vlm := pathlib.Path(sys.argv[1], IN_BUNDLE)).exists():
        Answerer(vlm).guess(frame, "What is this?")
except EdgecapError as error:
    sys.exit(str(error))' "$release/bundle" || fail "The new release cannot caption, read or speak, so nothing was changed."
}

# A first install goes on without listening. An update must not take it away.
check_speech_models() {
    if [ -n "$speech_fault" ] && compgen -G "$home/current/venv/share/edgecap/speech/recogniser-*" >/dev/null; then
        fail "$speech_fault The installed release can listen, so nothing was changed."
    fi
}

# The service has no network. It finds these in the environment's share folder, so they belong to the release.
install_speech_models() {
    say "Preparing speech recognition and the natural voice. The first time, this downloads about 380 MB."
    HF_HOME=${HF_HOME:-$home/downloads} XDG_CACHE_HOME=$release/venv/share "$release/venv/bin/python" -Ic '
import contextlib, pathlib, sys
from edgecap.speech_models import find_speech_model
from edgecap_runtime import EdgecapError
from edgecap_runtime.listening import MATCHER, RECOGNISER
from edgecap_runtime.settings import load_settings
names, failed = [MATCHER, RECOGNISER, "en_US-ljspeech-medium"], False
with contextlib.suppress(EdgecapError):  # there are no settings yet, or the service will tell of their mistake
    speech = load_settings(pathlib.Path(sys.argv[1]), {}).speech
    names += [speech.voice] * (speech.is_natural and not speech.voice.endswith(".onnx"))
for name in names:
    try:
        find_speech_model(name)
    except EdgecapError as error:
        failed = True
        print(error, file=sys.stderr)
sys.exit(failed)' "$prefix/etc/edgecap/settings.toml" ||
        speech_fault="Speech recognition or a voice could not be prepared, for the reason above."
}

# Copies stdin to a file, whole or not at all.
put_file() {
    mkdir -p "$(dirname "$1")"
    cat >"$1.new"
    chmod "${2:-644}" "$1.new"
    sync "$1.new"
    mv -T "$1.new" "$1"
}

create_user() {
    id edgecap >/dev/null 2>&1 || useradd --system --user-group --home-dir /var/cache/edgecap --shell /usr/sbin/nologin edgecap
    local group
    for group in audio video render input gpio; do
        if getent group "$group" >/dev/null; then usermod -aG "$group" edgecap; fi
    done
    install -d -o edgecap -g edgecap /var/cache/edgecap
    install -d -m 700 -o edgecap -g edgecap /var/lib/edgecap
}

# Prints the address families that the service needs beyond its own, if its settings name a server.
network_families() {
    "$release/venv/bin/python" -Ic '
import contextlib, pathlib, sys
from edgecap_runtime import EdgecapError
from edgecap_runtime.settings import load_settings
with contextlib.suppress(EdgecapError):  # settings with a mistake are not used, so they open nothing
    if load_settings(pathlib.Path(sys.argv[1]), {}).server.url:
        print(" AF_INET AF_INET6")' "$1"
}

# The service would start all the same, but with the standard settings.
warn_of_wrong_settings() {
    local mistake
    mistake=$("$release/venv/bin/python" -Ic '
import pathlib, sys
from edgecap_runtime import EdgecapError
from edgecap_runtime.settings import load_settings
try:
    load_settings(pathlib.Path(sys.argv[1]), {})
except EdgecapError as error:
    print(error)' "$prefix/etc/edgecap/settings.toml" 2>/dev/null) || return 0
    [ -z "$mistake" ] || say "Warning: this release cannot use your settings, and runs with the standard ones. $mistake"
}

write_unit() {
    # The installer names a broken TensorRT once. The service would tell the wearer of it at every boot.
    sed "/^# install.sh/d; s|@OPTIONS@|${gpu_fault:+ --backend cpu}|; s|@PREFIX@|$prefix|g" "$here/edgecap.service" |
        put_file "$release/edgecap.service"
}

# Points the link $1 at the release $2, in one step.
link_release() {
    ln -sfn "releases/$(basename "$2")" "$home/$1.new"
    mv -T "$home/$1.new" "$home/$1"
    sync -f "$home"
}

# Makes $release the current one, with its own unit and standard settings.
switch_to_release() {
    local settings=$prefix/etc/edgecap/settings.toml unit=$prefix/etc/systemd/system/edgecap.service network
    if [ -d "$home/current" ] && [ ! -e "$home/current/edgecap.service" ]; then # an early installer kept no copy
        put_file "$home/current/edgecap.service" <"$unit"
    fi
    if [ ! -e "$settings" ] || cmp -s "$settings" "$home/current/standard-settings.toml"; then # never edited
        put_file "$settings" <"$release/standard-settings.toml"
    fi
    network=$(network_families "$settings" 2>/dev/null) || network="" # in doubt, it stays closed
    [ -z "$network" ] || say "Your settings name a server, so the service may use the network."
    sed "/^RestrictAddressFamilies=/s/\( AF_INET6\?\)*\$/$network/" "$release/edgecap.service" | put_file "$unit"
    sync -f "$release"
    link_release current "$release"
    mkdir -p "$prefix/usr/local/bin"
    ln -sfn "$home/current/venv/bin/edgecap" "$prefix/usr/local/bin/edgecap"
}

# The unit's type is notify, so this fails unless edgecap says that it is ready.
restart_service() {
    [ -z "$prefix" ] || return 0
    systemctl daemon-reload && systemctl enable edgecap.service && sync && systemctl restart edgecap.service
}

# Whether the release $1 has the program and the bundle of $release, as when the installer is only run again.
is_same_release() {
    local part
    for part in "$release/bundle" "$release"/venv/lib/python*/site-packages/edgecap{,_export,_runtime}; do
        diff -rq --exclude=__pycache__ "$part" "$1/${part#"$release"/}" >/dev/null 2>&1 || return 1
    done
}

# Runs $release. The one that it replaces becomes the previous one, or runs again if this one does not start.
start_release() {
    local outgoing="" older=""
    [ ! -d "$home/current" ] || outgoing=$(realpath "$home/current")
    ! has_previous || older=$(realpath "$home/previous")
    switch_to_release
    [ -z "$outgoing" ] || link_release previous "$outgoing" # at once, since the start is long and may be interrupted
    if restart_service; then
        if [ -z "$rolls_back" ] && [ -n "$older" ] && is_same_release "$outgoing"; then # a twin is no way back
            link_release previous "$older"
        fi
        warn_of_wrong_settings
        return
    fi
    [ -n "$outgoing" ] || fail "The service did not start. See: journalctl -u edgecap"
    release=$outgoing
    switch_to_release
    [ -z "$older" ] || link_release previous "$older"
    restart_service || fail "Neither release starts. The one from before is in place. See: journalctl -u edgecap"
    fail "That release did not start, so the one from before is running again. See: journalctl -u edgecap"
}

# The new release if it failed; otherwise the oldest, and any that a power cut left half made.
remove_unused_releases() {
    local each
    for each in "$home"/releases/*; do
        [ "$each" -ef "$home/current" ] || [ "$each" -ef "$home/previous" ] || rm -rf "$each"
    done
}

[ "${BASH_SOURCE[0]}" = "$0" ] || return 0 # the tests call the steps that need a board one by one

read_arguments "$@"
mkdir -p "$home/releases"
exec 9>"$home/lock"
flock -n 9 || fail "Another installation is running. Wait for it."
trap remove_unused_releases EXIT
if [ -n "$rolls_back" ]; then
    release=$(realpath "$home/previous")
    start_release
    say "edgecap is back at the release from before. The same command undoes that."
    exit
fi
[ -n "$prefix" ] || install_system_packages

release=$(mktemp -d "$home/releases/XXXXXXXX")
say "Installing edgecap for $board into $home."
cp -rL "$bundle" "$release/bundle"
standard_settings >"$release/standard-settings.toml"
install_python_packages
install_speech_models
check_speech_models
write_unit
chmod -R u+w,go+rX,go-w "$release"
try_release
[ -n "$prefix" ] || create_user
start_release

if [ -n "$prefix" ]; then
    say "Installed under $prefix. No system package, user or service was touched."
else
    say "edgecap is running, and will start at every boot. Its settings are in /etc/edgecap/settings.toml."
fi
! has_previous || say "To go back to the release from before: sudo device/install.sh --roll-back${prefix:+ --prefix ${prefix@Q}}"
grep -q "[\"']listen[\"']" "$prefix/etc/edgecap/settings.toml" ||
    say "No button in your settings listens. Copy [controls.keys] from $home/current/standard-settings.toml."
[ -d "$release/bundle/vlm" ] ||
    say "This bundle answers no open questions. For those, export it with --open-questions, and run this again."
[ -z "$speech_fault" ] || say "Warning: $speech_fault The buttons and the standard voice work. Mend that and run this again."
[ -z "$camera_fault" ] || say "Warning: $camera_fault"
[ -z "$gpu_fault" ] || say "Warning: $gpu_fault edgecap will use the CPU until you mend that and run this again."
