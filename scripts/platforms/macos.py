"""Cross-compile every kernel for macOS, and check that none needs a symbol that its C library lacks.

Usage: python macos.py
"""

import struct
import sys
from unittest import mock

import llvmlite.binding as llvm

from kmr import kernels
from kmr.kernels.toolchain import cache, compiler
from kmr.precompile import precompile

TARGETS = [
    ("arm64-apple-darwin23.0.0", "apple-m1"),
    ("arm64-apple-darwin23.0.0", "generic"),
    ("x86_64-apple-darwin21.0.0", "skylake"),
]
IN_LIBSYSTEM = {"_bzero", "___bzero", "_memcpy", "_memmove", "_memset", "_memset_pattern16"}
_MACH_O, _SYMBOL_TABLE, _UNDEFINED_EXTERNAL = 0xFEEDFACF, 2, 1


def kernels_in_use():
    """The module, name and argument types of each that `kmr compile` builds."""
    for _ in precompile(["uint8", "int16", "float32"]):
        pass
    every = [each for each in vars(kernels).values() if isinstance(each, cache.Kernel)]
    if idle := [each.name for each in every if not each._entries]:
        sys.exit(f"kmr compile does not reach {', '.join(idle)}")
    return [(each.module, each.name, signature) for each in every for signature in each._entries]


def build(kernel, triple, cpu):
    """As on that machine. Numba's code names this one, so it is given the other's triple and layout."""
    machine, parse = llvm.Target.from_triple(triple).create_target_machine(cpu, opt=2, jit=True), llvm.parse_assembly

    def retargeted(text):
        module = parse(text)
        module.triple, module.data_layout = triple, str(machine.target_data)
        return module

    with (
        mock.patch.object(compiler, "target_machine", lambda _: machine),
        mock.patch.object(compiler, "llvm", mock.Mock(wraps=llvm, parse_assembly=retargeted)),
    ):
        return compiler.compile_kernel(*kernel, (cpu, ""))


def symbols(code):
    """Yield each name in a Mach-O object, and whether it must come from elsewhere. The loader makes common ones."""
    (magic, commands), place = struct.unpack_from("<I12xI", code), 32
    assert magic == _MACH_O
    for _ in range(commands):
        kind, size, table, count, names = struct.unpack_from("<5I", code, place)
        place += size
        for start, flags, size_if_common in struct.iter_unpack(
            "<IB3xQ", code[table : table + 16 * count] if kind == _SYMBOL_TABLE else b""
        ):
            yield (
                code[names + start : code.index(0, names + start)].decode(),
                flags == _UNDEFINED_EXTERNAL and not size_if_common,
            )


def main():
    wanted = kernels_in_use()
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    for target in TARGETS:
        needed = set()
        for kernel in wanted:
            found = dict(symbols(build(kernel, *target)))
            assert found[f"_{cache.entry_symbol(*kernel)}"] is False
            needed |= {name for name, is_needed in found.items() if is_needed}
        print(*target, f"builds {len(wanted)} kernels, which need:", *sorted(needed))
        if missing := needed - IN_LIBSYSTEM:
            sys.exit(f"macOS may lack {', '.join(missing)}")


if __name__ == "__main__":
    main()
