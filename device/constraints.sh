#!/bin/sh
# Usage: constraints.sh NUMPY_VERSION
# Prints pip's constraints for a board whose system has that NumPy.
set -eu

grep -v -E '^(numpy|opencv)' "$(dirname "$0")/../constraints.txt"
# The system's OpenCV is built for its NumPy's major version. pip keeps that NumPy where it can, but JetPack 6's 1.21.5
# is too old for ONNX Runtime.
echo "numpy>=$1,<$((${1%%.*} + 1))"
