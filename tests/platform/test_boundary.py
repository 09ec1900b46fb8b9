"""Calls that depend on the operating system are made in kmr/platform alone."""

import ast
from pathlib import Path

import kmr

MODULES = {
    "_winapi",
    "fcntl",
    "grp",
    "mmap",
    "msvcrt",
    "multiprocessing",
    "platform",
    "pty",
    "pwd",
    "resource",
    "select",
}
MODULES |= {"selectors", "shlex", "signal", "termios", "winreg", "kmr.platform.posix", "kmr.platform.windows"}
PORTABLE = {
    "os": "DirEntry PathLike SEEK_CUR SEEK_END SEEK_SET W_OK X_OK _exit access chdir close environ fsencode fspath "
    "fstat getcwd getpid listdir path replace scandir sep stat urandom walk",
    "ctypes": "CFUNCTYPE addressof c_char c_int64 c_size_t c_uint64 c_void_p",
    "subprocess": "Popen",
    "sys": "argv modules stderr stdin stdout version_info",
}
"""All that other modules may use of these. `Popen` is only named as a type."""


def breaches(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from {alias.name for alias in node.names} & MODULES
        elif isinstance(node, ast.ImportFrom) and node.module in {*MODULES, *PORTABLE}:
            yield node.module
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("Popen", "symlink_to", "chmod")):
            yield ast.unparse(node.func)
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            is_portable = node.attr in PORTABLE.get(node.value.id, node.attr).split()
            yield from [] if is_portable else [ast.unparse(node)]


def test_no_other_module_depends_on_the_system():
    root = Path(kmr.__file__).parent
    files = [file for file in root.rglob("*.py") if file.parent != root / "platform"]
    assert len(files) > 100
    assert not [(file.name, each) for file in files for each in breaches(file.read_bytes())]


def test_the_check_finds_breaches():
    assert set(breaches("import fcntl\nfrom os import fork\nos.uname(), sys.platform")) == {
        *("fcntl", "os", "os.uname", "sys.platform")
    }


def test_both_systems_offer_the_same_names():
    def public(name):
        nodes = ast.parse((Path(kmr.__file__).parent / "platform" / name).read_bytes()).body
        names = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
        names |= {ast.unparse(node.targets[0]) for node in nodes if isinstance(node, ast.Assign)}
        return {name for name in names if name[0].isalpha()}

    assert public("posix.py") == public("windows.py")
