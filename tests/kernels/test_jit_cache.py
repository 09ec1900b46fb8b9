"""The cache never costs a wrong result or a failed job."""

import os
import subprocess
import sys

import numpy as np
import pytest
from support import posix_only

from kmr.kernels.toolchain import building, cache


@pytest.fixture
def compiled(tmp_path, monkeypatch):
    """A function that runs a kernel as a new process would, and tells whether it had to compile."""
    monkeypatch.setenv("KMR_CACHE_DIR", str(tmp_path / "cache"))
    calls, real = [], building.build
    monkeypatch.setattr(building, "build", lambda *arguments: calls.append(1) or real(*arguments))

    def call(dtype="int64"):
        calls.clear()
        parents = np.array([0, 1, 1, 3], dtype)
        assert cache.Kernel("sets", "number_sets")(parents, 4) == 2
        assert parents.tolist() == [0, 1, 1, 2]
        return bool(calls)

    return call


def test_code_is_reused_per_type(compiled):
    assert [compiled(), compiled(), compiled("uint32"), compiled("uint32")] == [True, False, True, False]


@pytest.mark.parametrize(
    "damage", [lambda code: b"", lambda code: code[:-9], lambda code: code[:99] + b"?" + code[100:]]
)
def test_a_damaged_entry_is_replaced(compiled, tmp_path, damage):
    compiled()
    (entry,) = (tmp_path / "cache").iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [compiled(), compiled()] == [True, False]


def test_another_kernels_code_under_this_name_is_not_loaded(compiled, tmp_path):
    compiled(), compiled("uint32")
    first, second = (tmp_path / "cache").iterdir()
    codes = first.read_bytes(), second.read_bytes()
    first.write_bytes(codes[1]), second.write_bytes(codes[0])
    assert compiled() and compiled("uint32")


def test_other_cpus_and_other_sources_get_their_own_entries(compiled, tmp_path, monkeypatch):
    compiled()
    (tmp_path / "callee.py").write_text("changed")
    for name, value in [("_host_cpu", lambda: ("generic", "")), ("__file__", str(tmp_path / "toolchain/cache.py"))]:
        with monkeypatch.context() as patch:
            patch.setattr(cache, name, value)
            cache._build_identity.cache_clear()
            assert compiled()
        cache._build_identity.cache_clear()
    assert not compiled() and len(list((tmp_path / "cache").iterdir())) == 3


def test_no_writable_cache_and_no_home(compiled, tmp_path, monkeypatch):
    (tmp_path / "cache").write_text("not a folder")
    assert compiled() and compiled()
    monkeypatch.delenv("KMR_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.delenv("LOCALAPPDATA", raising=False)
    monkeypatch.setattr("os.path.expanduser", lambda path: path)
    assert cache.cache_directory() is None and compiled()


@posix_only
def test_only_its_owner_can_write_to_the_cache(compiled, tmp_path, monkeypatch):
    monkeypatch.setenv("KMR_CACHE_DIR", str(tmp_path / "new/cache"))
    umask = os.umask(0)
    try:
        compiled()
    finally:
        os.umask(umask)
    assert [path.stat().st_mode & 0o777 for path in sorted(tmp_path.rglob("*"))] == [0o755, 0o755, 0o644]
    next(tmp_path.rglob("*.o")).chmod(0o666)
    assert [compiled(), compiled()] == [True, False]


def test_one_build_whatever_numba_is_set_to(tmp_path):
    code = "import numpy, kmr.kernels as k; assert k.number_sets(numpy.array([0, 1, 1, 3]), 4) == 2"
    for index, settings in enumerate([{}, {"NUMBA_OPT": "3", "NUMBA_DISABLE_JIT": "1", "NUMBA_BOUNDSCHECK": "1"}]):
        environment = os.environ | settings | {"KMR_CACHE_DIR": str(tmp_path / str(index))}
        subprocess.run([sys.executable, "-c", code], env=environment, check=True)
    first, second = tmp_path.rglob("*.o")
    assert first.read_bytes() == second.read_bytes()


def test_a_float_is_refused_and_not_truncated():
    with pytest.raises(TypeError, match="integer"):
        cache.Kernel("sets", "number_sets")(np.arange(4), 3.9)


NO_CPU = """
import llvmlite.binding as llvm, oracle, support, kmr
def fail():
    raise RuntimeError("failed to get host cpu features.")
llvm.get_host_cpu_features = fail
with support.sketching():  # Without AVX-512 the search takes narrower vectors, so all of it is tried.
    for cube in support.make_cube(), support.make_mixtures().astype("float32"):
        assert (kmr.segment(cube).classes == oracle.class_map(cube)).all()
assert kmr.kernels.toolchain.cache._host_cpu() == ("generic", "")
"""


def test_a_cpu_that_cannot_be_detected():
    subprocess.run([sys.executable, "-c", NO_CPU], cwd=os.path.dirname(os.path.dirname(__file__)), check=True)
