"""The scikit-learn script over a folder, in a process pool.

Usage: peer_pool.py SCENES KMR_OUT_DIR OUT_DIR
"""

import json
import sys
from multiprocessing import Pool
from pathlib import Path

import peer
import sklearn.cluster  # noqa: F401 - imported once, before the workers fork


def one(scene):
    summary = json.loads(Path(sys.argv[2], f"{scene.stem}_summary.json").read_text())
    peer.segment("sklearn", scene, summary, sys.argv[3], threads=1)


if __name__ == "__main__":
    with Pool(peer.THREADS) as pool:
        pool.map(one, sorted(Path(sys.argv[1]).glob("*.tif")), chunksize=8)
