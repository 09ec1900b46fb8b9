"""The JIT and cache policy: call a kernel's machine code, compiling it only if no sound copy is stored.

Numba's own cache is unsafe when jobs share it, and importing Numba takes longer than segmenting a small scene. So
Numba compiles each kernel to self-contained object code, which is stored under a hash of all that shaped it, and
later runs load that with llvmlite alone. Calls go through ctypes, which releases the GIL.

A kernel takes integers, C-contiguous arrays (which it sees as flat) and named tuples of those. It allocates nothing
and returns an integer.
"""

import contextlib
import ctypes
import functools
import hashlib
import operator
import os
import threading
from array import array
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, TypeVar

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from kmr.platform.system import is_anyones_to_write, on_fork, users_cache, write_privately

T = TypeVar("T", bound=tuple)
_DIGEST_BYTES = 32
_OBJECT_HEAD = object.__basicsize__
"""In NumPy's C interface, an array's data pointer comes right after this. Asking for it would take far longer."""
_loading = threading.Lock()
# A fork in the middle of a load would leave the child with this lock, and LLVM's, held for ever.
on_fork(before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release)


class Kernel:
    """The function `name` of the module `kmr.kernels.<module>`, specialised on first use for its arguments' types."""

    def __init__(self, module: str, name: str) -> None:
        self.module, self.name = module, name
        self._entries: dict[tuple, Callable[[int], int]] = {}

    def __call__(self, *arguments: Any) -> int:
        words = array("q")
        signature = _flatten(arguments, words)
        entry = self._entries.get(signature) or self._load(signature)
        return entry(words.buffer_info()[0])

    def _load(self, signature: tuple) -> Callable[[int], int]:
        with _loading:
            if signature not in self._entries:
                code, engine = self._object_code(signature), _engine()
                engine.add_object_file(llvm.ObjectFileRef.from_data(code))
                engine.finalize_object()
                address = engine.get_function_address(entry_symbol(self.module, self.name, signature))
                self._entries[signature] = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(address)
            return self._entries[signature]

    def _object_code(self, signature: tuple) -> bytes:
        key = hashlib.sha256(
            repr((_build_identity(), entry_symbol(self.module, self.name, signature))).encode()
        ).digest()
        directory = cache_directory()
        path = directory / f"{self.name}-{key.hex()[:32]}.o" if directory else None
        code = _read_cached(path, key) if path else None
        if code is None:
            from kmr.kernels.toolchain.building import build

            code = build(self.module, self.name, signature, _host_cpu())
            if path:
                _write_cached(path, key, code)
        return code


class Prepared(Generic[T]):
    """A named tuple that goes to kernels many times, and so is turned into their words only once."""

    def __init__(self, record: T) -> None:
        self.record, self.words = record, array("q")
        (self.kind,) = _flatten((record,), self.words)

    def __reduce__(self) -> tuple:
        return Prepared, (self.record,)  # The words are addresses in this process.


def entry_symbol(module: str, name: str, signature: tuple) -> str:
    return f"kmr_{module}_{name}_{hashlib.sha256(repr(_spelled(signature)).encode()).hexdigest()}"


@functools.cache
def _engine() -> Any:
    """It owns the machine code of all kernels. Making one takes far longer than loading a kernel into it."""
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine(_host_cpu()))


def _spelled(kind: Any) -> Any:
    """A signature with its types as text. Equal NumPy types can differ in their `repr`, as `<u2` and `uint16` do."""
    if isinstance(kind, tuple):
        return [_spelled(member) for member in kind]
    return kind.str if isinstance(kind, np.dtype) else kind


def cache_directory() -> Path | None:
    """Where machine code is kept. Never a shared temporary folder: whoever can write here can run code as us."""
    if chosen := os.environ.get("KMR_CACHE_DIR"):
        return Path(chosen)
    base = users_cache()
    return base / "kmr" if base.is_absolute() else None


def make_cache_directory(folder: Path) -> None:
    """Writable by its owner alone, whatever the umask, and so are the parents that it needs."""
    if not folder.parent.exists():
        make_cache_directory(folder.parent)
    folder.mkdir(0o755, exist_ok=True)


def target_machine(cpu: tuple[str, str]) -> Any:
    _host_cpu()  # Also starts LLVM.
    name, features = cpu
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(name, features, opt=2, jit=True)


@functools.cache
def _host_cpu() -> tuple[str, str]:
    """Its name and features. Where LLVM cannot tell, code is built for the least CPU of the architecture."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:
        features = ""
    # A name alone would switch on all that the model can have, though a hypervisor may have switched some off.
    return (llvm.get_host_cpu_name(), features) if features else ("generic", "")


@functools.cache
def checks_bounds() -> bool:
    """Whether kernels are built to trap on an access outside an array. It is for tests."""
    return bool(os.environ.get("KMR_CHECK_BOUNDS"))


@functools.cache
def _build_identity() -> tuple:
    """Every kernel source counts, so that a change to a callee in another file is never missed."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.parent.rglob("*.py")))
    return (
        hashlib.sha256(sources).digest(),
        llvmlite.__version__,
        llvm.get_process_triple(),
        _host_cpu(),
        checks_bounds(),
    )


def _read_cached(path: Path, key: bytes) -> bytes | None:
    try:
        if is_anyones_to_write(path):
            return None
        stored = path.read_bytes()
    except OSError:
        return None
    digest, code = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return code if hashlib.sha256(key + code).digest() == digest else None


def _write_cached(path: Path, key: bytes, code: bytes) -> None:
    """Racing writers each rename a whole file into place. A cache that cannot be written only costs time."""
    draft = path.with_suffix(f".{os.urandom(8).hex()}.tmp")
    with contextlib.suppress(OSError):
        try:
            make_cache_directory(path.parent)
            write_privately(draft, hashlib.sha256(key + code).digest() + code)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def _flatten(values: tuple, words: array) -> tuple:
    """Append the machine words of `values` to `words`, and return their types."""
    kinds: list[Any] = []
    for value in values:
        if type(value) is int:
            words.append(value)
            kinds.append(None)
        elif isinstance(value, np.ndarray):
            if not value.flags.c_contiguous:
                raise TypeError("kernels take contiguous arrays")
            words.append(id(value) + _OBJECT_HEAD)
            words.append(value.size)
            kinds.append(value.dtype)
        elif isinstance(value, Prepared):
            words += value.words
            kinds.append(value.kind)
        elif isinstance(value, tuple):
            kinds.append((type(value), _flatten(value, words)))
        else:
            words.append(operator.index(bool(value) if isinstance(value, np.bool_) else value))  # Refuses a float.
            kinds.append(None)
    return tuple(kinds)
