#!/usr/bin/env bash
# Set up Python for 64-bit Arm Linux under qemu, with what the kernels' tests need. It needs apt-get and micromamba.
# Usage: qemu.sh DIR. DIR/python then runs this checkout.
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/../..")
home=$(realpath -m "$1")
packages=$home/env/lib/python3.11/site-packages
"$checkout/scripts/platforms/install.sh" qemu-user libc6-arm64-cross

micromamba create -y -q -p "$home/env" --platform linux-aarch64 --override-channels -c conda-forge python=3.11 >/dev/null
python3 -m pip install -q --upgrade --target "$packages" --python-version 3.11 --only-binary=:all: \
    --platform=manylinux{2014,_2_24,_2_27,_2_28}_aarch64 hypothesis pytest pytest-xdist \
    $(python3 "$checkout/scripts/platforms/requirements.py" accuracy,learn,plot)
echo "$checkout" >"$packages/kmr.pth"

# The wrapper passes itself off as the interpreter, so that child processes go through it too.
wrapper=$home/env/bin/emulated
printf '#!/bin/sh\nunset PYTHONDONTWRITEBYTECODE\nexec qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu -0 "%s" "%s" "$@"\n' \
    "$wrapper" "$home/env/bin/python3.11" >"$wrapper"
chmod +x "$wrapper"
ln -sf "$wrapper" "$home/python"
