#!/usr/bin/env bash
# Runs the pytest command that it is given on the slow tier: most tests side by side, then the timing tests alone.
set -uo pipefail

if [ -z "${EDGECAP_TEST_CACHE:-}" ]; then  # so that both runs share their exports
    EDGECAP_TEST_CACHE=$(mktemp -d)
    export EDGECAP_TEST_CACHE
    trap 'rm -rf "$EDGECAP_TEST_CACHE"' EXIT
fi

env "$@" --numprocesses 2 -m 'slow and not timing and not gpu'
together=$?
env "$@" --numprocesses 0 -m 'timing and not gpu'
alone=$?

# pytest exits with 5 when its arguments select no test, which is a failure only if both runs have none.
case "$together $alone" in
    "0 0" | "0 5" | "5 0") ;;
    *) exit 1 ;;
esac
