"""Divide a memory limit between the program, its threads, and the data that it may keep."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from kmr.errors import LimitError
from kmr.platform.limits import reserved_address_space
from kmr.platform.system import address_space_limit

MEGABYTE = 1 << 20
Require = Callable[[int, str], None]
"""`require(size, purpose)` makes room for work that cannot be streamed, or refuses it and names the limit it needs."""
_LEAST_RESERVE = 24 * MEGABYTE
_THREAD_ADDRESS_SPACE = 2 * (8 + 64) * MEGABYTE
"""A stack and a malloc arena: for one of kmr's threads, and for one of those that GDAL compresses on."""


def megabytes(size: int) -> str:
    """Rounded up, and as `--memory` takes it."""
    return f"{-(-size // MEGABYTE)}MB"


@dataclass(frozen=True)
class Need:
    """The bytes that a part of a run needs. Readers, steps and outputs each state their own."""

    resident: int = 0
    """Held to the end of the run, as a library is once loaded."""
    shared: int = 0
    """Held while the part runs, however many threads there are."""
    per_thread: int = 0
    per_result: int = 0
    """For one block's result. With several threads, one for each and one more may wait for their turn."""
    growing: int = 0
    """A guess at what grows with the regions. It is held back if there is room, and settled later by `Require`."""
    cache: int = 0
    """Per thread, for GDAL's decoded tiles."""
    address_space: int = 0
    """Mapped but not resident, which counts only under `ulimit -v`."""

    def __add__(self, other: "Need") -> "Need":
        """For two parts that run together."""
        return Need(*(ours + theirs for ours, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))

    @classmethod
    def largest(cls, needs: Iterable["Need"]) -> "Need":
        """For parts of one kind that take turns, such as the files of a stack."""
        return cls(*(max(sizes) for sizes in zip(*(vars(need).values() for need in (cls(), *needs)), strict=True)))

    @classmethod
    def in_turn(cls, *needs: "Need") -> "Need":
        """For stages that follow one another. What each loads stays."""
        total, peak = sum(needs, cls()), cls.largest(needs)
        return cls(
            total.resident, peak.shared, peak.per_thread, peak.per_result, peak.growing, peak.cache, total.address_space
        )


PROGRAM = Need(resident=265 * MEGABYTE)
"""Python, GDAL and LLVM, and the compiler as on a first run."""


@dataclass(frozen=True)
class Budget:
    limit: int
    threads: int
    gdal_cache: int
    room: int
    """For pixels and labels. What does not fit is streamed, or goes to scratch space."""
    reserve: int
    """Held back for what grows with the regions: seams, the graph and outlines."""
    for_more_threads: int
    """What the threads that did not fit would take. A higher limit goes to them before it adds to the room."""


def divide(need: Need, limit: int, threads: int, name: str) -> Budget:
    """Use fewer than `threads` if that is what fits, and refuse a limit that one thread would exceed."""
    fixed, each = need.resident + need.shared + _LEAST_RESERVE, need.per_thread + need.cache

    def used(count: int) -> int:
        return fixed + count * each + (count + 1) * need.per_result * (count > 1)

    if limit < used(1):
        raise LimitError(f"{name} needs at least --memory {megabytes(used(1))}, not {megabytes(limit)}")
    if space := address_space_limit():
        usable = space - reserved_address_space() - need.address_space
        if usable < used(1):
            raise LimitError(f"{name} needs ulimit -v {(space - usable + used(1)) // 1024 + 1}, not {space // 1024}")
        threads = max(1, min(threads, (usable - used(1)) // 2 // (each + _THREAD_ADDRESS_SPACE)))
        limit = min(limit, usable - _THREAD_ADDRESS_SPACE * threads * (threads > 1))
    fitting = max(1, min(threads, (limit - fixed - need.per_result) // (each + need.per_result)))
    spare = limit - used(fitting)
    reserve = min(spare, need.growing)
    return Budget(
        limit, fitting, fitting * need.cache, spare - reserve, reserve + _LEAST_RESERVE, used(threads) - used(fitting)
    )


def requiring(limit: int, taken: Need) -> Require:
    """For what is read before the limit is divided, when the program has `taken` so much already."""

    def require(size: int, purpose: str) -> None:
        divide(taken + Need(resident=size, per_thread=1), limit, 1, purpose)

    return require


def expected_in_all(so_far: int, done: int, blocks: int) -> int:
    """What all blocks will come to, once enough are done to tell. So a refusal comes early, and names a true need."""
    return so_far * blocks // done if done > blocks // 8 else so_far
