#!/usr/bin/env bash
# Installs edgecap as a service on a Jetson Orin or a Raspberry Pi 5. docs/device.md is the guide.
#
# Each run makes a whole new release beside the old one, tries it, flushes it to disk, and only then moves the
# `current` link. So it is safe to run twice, and a failure or a power cut leaves the old release working.
set -euo pipefail
umask 022

usage="Usage: sudo device/install.sh --bundle DIR [--board jetson|raspberry-pi] [--python PATH] [--prefix DIR]"
here=$(cd "$(dirname "$0")" && pwd)
checkout=$(dirname "$here")
bundle="" board="" prefix="" python=/usr/bin/python3

say() { echo "$*" >&2; }
fail() { say "install.sh: $*"; exit 1; }

read_arguments() {
    while [ $# -gt 0 ]; do
        case $1 in -h | --help) echo "$usage"; exit 0 ;; esac
        [ $# -ge 2 ] || fail "$1 needs a value. $usage"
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

install_system_packages() {
    local packages=(espeak-ng alsa-utils python3-venv gstreamer1.0-plugins-base) missing=() package
    if [ "$board" = jetson ]; then
        # JetPack's own OpenCV and TensorRT, and what compiling pycuda takes.
        packages+=(build-essential python3-dev python3-numpy)
        "$python" -c 'import cv2, tensorrt' 2>/dev/null && [ -x /usr/local/cuda/bin/nvcc ] || packages+=(nvidia-jetpack)
    else
        packages+=(python3-opencv python3-lgpio gstreamer1.0-libcamera)
    fi
    for package in "${packages[@]}"; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q "ok installed" || missing+=("$package")
    done
    if [ ${#missing[@]} -gt 0 ]; then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "${missing[@]}"
    fi
}

install_python_packages() {
    "$python" -sc 'import cv2, numpy' ||
        fail "$python cannot import the system's OpenCV and NumPy. Install them with apt, and remove pip's copies."
    "$python" -m venv --system-site-packages "$release/venv"
    local pip=("$release/venv/bin/python" -s -m pip install --quiet --no-warn-script-location)
    # The system's OpenCV is built for the system's NumPy, so nothing may replace either.
    {
        grep -v -E '^(numpy|opencv)' "$checkout/constraints.txt"
        "$python" -sc 'import numpy; print("numpy==" + numpy.__version__)'
    } >"$release/constraints.txt"
    mkdir "$release/source" # pip builds in place, and must leave nothing of root's in the checkout
    cp -r "$checkout"/{pyproject.toml,README.md,LICENSE,edgecap,export,runtime} "$release/source"
    "${pip[@]}" 'pip>=25.1' # for --group
    "${pip[@]}" --constraint "$release/constraints.txt" --group "$release/source/pyproject.toml:wearable"
    # RapidOCR asks for pip's OpenCV, so it comes without its dependencies. The group above has the others.
    "${pip[@]}" --no-deps --group "$release/source/pyproject.toml:wearable-ocr" "$release/source"
    rm -r "$release/source"
    if [ "$board" = jetson ] && "$python" -sc 'import tensorrt' 2>/dev/null; then
        say "Compiling pycuda, which takes a few minutes."
        PATH=/usr/local/cuda/bin:$PATH "${pip[@]}" --constraint "$release/constraints.txt" pycuda ||
            say "pycuda did not compile, so the CPU will be used. Install nvidia-jetpack, and run this again."
    fi
    local intruder
    for intruder in "$release"/venv/lib/python*/site-packages/{cv2,numpy,tensorrt,torch}; do
        [ ! -e "$intruder" ] || fail "pip installed $(basename "$intruder"), which the system must provide or do without."
    done
}

try_release() {
    "$release/venv/bin/python" -sc '
import sys, numpy
from edgecap_runtime import Captioner, EdgecapError
from edgecap_runtime.scene.ocr import TextReader
frame = numpy.zeros((240, 320, 3), numpy.uint8)
try:
    Captioner.load(sys.argv[1]).caption(frame)
    TextReader().read(frame)
except EdgecapError as error:
    sys.exit(str(error))' "$release/bundle" || fail "The new release cannot caption or read, so nothing was changed."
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
}

switch_to_release() {
    [ -e "$prefix/etc/edgecap/settings.toml" ] || put_file "$prefix/etc/edgecap/settings.toml" <"$here/$board.toml"
    sed "s|@PREFIX@|$prefix|g; /^# install.sh/d" "$here/edgecap.service" |
        put_file "$prefix/etc/systemd/system/edgecap.service"
    sync -f "$release"
    ln -sfn "releases/$(basename "$release")" "$home/current.new"
    mv -T "$home/current.new" "$home/current"
    sync -f "$home"
    mkdir -p "$prefix/usr/local/bin"
    ln -sfn "$home/current/venv/bin/edgecap" "$prefix/usr/local/bin/edgecap"
}

# The new release if it failed; otherwise the old ones, and any that a power cut left half made.
remove_unused_releases() {
    local each
    for each in "$home"/releases/*; do
        [ "$each" -ef "$home/current" ] || rm -rf "$each"
    done
}

read_arguments "$@"
mkdir -p "$home/releases"
exec 9>"$home/lock"
flock -n 9 || fail "Another installation is running. Wait for it."
trap remove_unused_releases EXIT
[ -n "$prefix" ] || install_system_packages

release=$(mktemp -d "$home/releases/XXXXXXXX")
say "Installing edgecap for $board into $home."
cp -rL "$bundle" "$release/bundle"
cp "$here/$board.toml" "$release/standard-settings.toml"
install_python_packages
chmod -R u+w,go+rX,go-w "$release"
try_release
[ -n "$prefix" ] || create_user
switch_to_release

if [ -n "$prefix" ]; then
    say "Installed under $prefix. No system package, user or service was touched."
else
    systemctl daemon-reload
    systemctl enable edgecap.service
    sync
    systemctl restart edgecap.service || fail "The service did not start. See: journalctl -u edgecap"
    say "edgecap is running, and will start at every boot. Its settings are in /etc/edgecap/settings.toml."
fi
