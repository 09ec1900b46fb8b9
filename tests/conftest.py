import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from server import serving
from support import make_cube, small_blocks, write_raster

from kmr.platform.limits import OWN_PROCESS

os.environ["KMR_CACHE_DIR"] = str(Path(__file__).parent.parent / ".pytest_cache" / "kernels")
os.environ.update(OWN_PROCESS)
os.environ.pop("KMR_TRACEBACK", None)
settings.register_profile(
    "kmr", derandomize=True, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("kmr")


@pytest.fixture
def cube():
    return make_cube()


@pytest.fixture
def scene(tmp_path, cube):
    return write_raster(tmp_path / "scene.tif", cube)


@pytest.fixture
def many_blocks():
    with small_blocks():
        yield


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture(scope="session")
def _server_process():
    with serving() as process:
        yield process


@pytest.fixture
def server(_server_process, tmp_path):
    """Serves `server.folder` at `server.url`."""
    server = _server_process
    server.folder = tmp_path / "served"
    server.folder.mkdir()
    server.url = server.reset(server.folder)
    return server
