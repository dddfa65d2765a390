#!/bin/sh
# Installs the Debian packages that speech and a virtual environment need, and any further [COMMAND]:PACKAGE.
# Where that takes a password, it prints the one line to run instead.
set -eu

missing=""
for pair in espeak-ng:espeak-ng aplay:alsa-utils "$@"; do
    case $pair in
        :*) dpkg-query -W -f '${Status}' "${pair#:}" 2>/dev/null | grep -q "ok installed" ;;
        *) command -v "${pair%%:*}" >/dev/null ;;
    esac || missing="$missing ${pair#*:}"
done
"${PYTHON:-python3}" -c 'import ensurepip' 2>/dev/null || missing="$missing python3-venv"
[ -n "$missing" ] || exit 0

if ! command -v apt-get >/dev/null; then
    echo "Install your system's equivalent of these Debian packages, then try again:$missing" >&2
    exit 1
elif [ "$(id -u)" -eq 0 ]; then
    as_root="env"
elif sudo -n true 2>/dev/null; then
    as_root="sudo -n env"
else
    echo "Run this, then try again: sudo apt-get update && sudo apt-get install -y$missing" >&2
    exit 1
fi
echo "Installing$missing" >&2
$as_root apt-get update -qq >&2
# shellcheck disable=SC2086 # one word for each package
$as_root DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >&2
