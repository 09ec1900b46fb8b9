"""Print kmr's dependencies, with those of some extras, for a pip that installs for another system.

Usage: python requirements.py EXTRA,EXTRA
"""

import sys
import tomllib
from pathlib import Path

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]


def needed(extras):
    for extra in filter(None, extras.split(",")):
        for each in PROJECT["optional-dependencies"][extra]:
            yield from needed(each[4:-1]) if each.startswith("kmr[") else [each]


print(*dict.fromkeys([*PROJECT["dependencies"], *needed(sys.argv[1])]))
