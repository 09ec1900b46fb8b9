#!/usr/bin/env bash
# Test kmr for other systems, from x86-64 Debian. It needs micromamba, and the README's .venv.
# Usage: check.sh DIR PART...   DIR keeps what is installed. The parts are:
#   windows        all tests under Wine, and the same maps as here
#   windows-short  a few of those tests, and the maps
#   arm            the kernels' tests under qemu, and the maps
#   macos          every kernel, cross-compiled
#   newest         all tests, on the newest Python for which every dependency has a wheel
set -euo pipefail
work=$(realpath -m "$1")
shift
cd "$(dirname "$0")/../.."
here=scripts/platforms

on_windows() {
    [ -x "$work/wine/python" ] || $here/wine.sh "$work/wine"
    "$work/wine/python" -m pytest -q -n 2 "$@" </dev/null 2>&1 | cat
    .venv/bin/python $here/same_maps.py "$work/wine/python"
}

for part in "$@"; do
    case $part in
    windows) on_windows ;;
    windows-short) on_windows tests/platform tests/files/test_publishing.py tests/test_walkthrough.py ;;
    arm)
        [ -x "$work/arm/python" ] || $here/qemu.sh "$work/arm"
        "$work/arm/python" -m pytest -q -n 2 tests/method/test_{method,projection,regions,merging}.py
        .venv/bin/python $here/same_maps.py "$work/arm/python"
        ;;
    macos) .venv/bin/python $here/macos.py ;;
    newest)
        for version in 3.{16..12}; do
            rm -rf "$work/newest"
            micromamba create -y -q -p "$work/newest" --override-channels -c conda-forge "python=$version" pip &>/dev/null &&
                "$work/newest/bin/python" -m pip install -q --only-binary=:all: -e ".[test]" && break
        done
        "$work/newest/bin/python" -m pytest -n auto
        ;;
    *) echo "there is no part $part" >&2 && exit 2 ;;
    esac
done
