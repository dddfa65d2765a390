#!/bin/sh
# Prints the path of a Python 3.10, as a Jetson has, for the tests. Prints nothing if there is none to be had.
set -eu

own="$PWD/.python310"
for python in "${EDGECAP_PYTHON310:-}" python3.10 "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.10.*/bin/python "$own/bin/python"; do
    "$python" -c 'import ensurepip, sys; print(sys.executable)' 2>/dev/null && exit
done
if command -v micromamba >/dev/null; then
    micromamba create -q -y -p "$own" -c conda-forge python=3.10 >&2
    echo "$own/bin/python"
fi
