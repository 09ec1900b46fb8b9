#!/usr/bin/env bash
# Set up Python for Windows under Wine, with kmr's test dependencies. It needs apt-get and micromamba.
# Usage: wine.sh DIR. DIR/python then runs this checkout, and wants a pipe for its output.
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/../..")
home=$(realpath -m "$1")
packages=$home/env/Lib/site-packages
"$checkout/scripts/platforms/install.sh" wine wine64

micromamba create -y -q -p "$home/env" --platform win-64 --override-channels -c conda-forge python=3.12 >/dev/null
# pip judges markers by the system that it runs on, so what only Windows needs is named here.
python3 -m pip install -q --no-compile --upgrade --target "$packages" --platform win_amd64 --python-version 3.12 \
    --only-binary=:all: colorama tzdata $(python3 "$checkout/scripts/platforms/requirements.py" "${2:-test}")
echo "Z:$checkout" >"$packages/kmr.pth"

# Wine 8 aborts in two functions that Python can do without. Dask waits for ever unless the clock ticks as Windows' does.
rm -f "$home/env/DLLs/_wmi.pyd"
cat >"$packages/sitecustomize.py" <<END
import _winapi, time
del _winapi.CopyFile2
time.time = lambda: time.time_ns() // 1_000_000 / 1000
END

cat >"$home/wine" <<END
#!/bin/sh
unset PYTHONDONTWRITEBYTECODE # Nothing was byte-compiled on installing.
# NumPy needs Microsoft's own C runtime, which conda-forge ships.
export WINEDLLOVERRIDES="mscoree,mshtml,winedbg.exe=;ucrtbase=n,b" WINEPATH="Z:$home/env;Z:$home/env/Library/bin"
WINEPREFIX="$home/prefix" WINEDEBUG=-all LC_ALL=C.UTF-8 exec wine "\$@"
END
printf '#!/bin/sh\nexec "%s/wine" "%s/env/python.exe" "$@"\n' "$home" "$home" >"$home/python"
chmod +x "$home/wine" "$home/python"
"$home/wine" winecfg -v win10 </dev/null 2>&1 | cat >/dev/null
