#!/usr/bin/env bash
# Run every benchmark once at a tiny size, so that none goes stale. It needs the extras `dev` and `benchmark`, and GNU time.
# Usage: smoke.sh PYTHON WORK
set -euo pipefail
python=$1
work=$(realpath -m "$2")
cd "$(dirname "$0")"
PYTHONPATH=../../tests "$python" -c "import pathlib, sys, products; products.sentinel2(pathlib.Path(sys.argv[1]))" "$work/data/products"

run() { "$python" "$1.py" "$work/data" "$work/scratch" --tiny "${@:2}" >/dev/null; }
run commands
run grid 2
run guided
run handwritten
run memory change
run parts regions threads cold merge objects table sweep batch
run product
run scale 1
run serial plain
run series
run workers 2
