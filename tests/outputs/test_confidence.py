import numpy as np
import oracle
import pytest
import rasterio
import spatial_oracle
from support import GRID, batch, read_map, write_raster

import kmr


def expected_confidence(distances, classes):
    is_own = classes[:, None] == np.arange(1, distances.shape[1] + 1)
    own, other = (np.where(kept, distances, np.inf).min(axis=1) for kept in (is_own, ~is_own))
    return 100 * np.maximum(1 - own / other, 0)


@pytest.mark.parametrize("settings", [{}, {"distance": "angle"}, {"min_size": 9}, {"format": "ENVI"}, {"k": 300}])
def test_under_the_papers_method(scene, cube, out, many_blocks, settings):
    valid = np.random.default_rng(0).random((40, 50)) > 0.1
    result = kmr.segment(scene, out, confidence=True, mask=valid, **settings)
    pixels = oracle.preprocess(oracle.spectra(cube, valid), distance=settings.get("distance"))
    distances = np.linalg.norm(pixels[:, None] - result.model.centers, axis=2)
    with rasterio.open(out / "scene_confidence.tif") as file:
        assert (file.transform, file.nodata, file.dtypes) == (GRID["transform"], 255, ("uint8",))
        found = file.read(1)
    np.testing.assert_allclose(found[valid], expected_confidence(distances, result.classes[valid]), atol=0.501)
    assert (found[~valid] == 255).all()


def test_under_the_spatial_method(scene, cube, out, many_blocks):
    result = kmr.segment(scene, out, confidence=True, method="spatial", format="COG")
    distances = spatial_oracle.distances(result.model.to_dict(), cube, result.classes > 0)
    expected = expected_confidence(distances, result.classes.ravel())
    np.testing.assert_allclose(read_map(out / "scene_confidence.tif").ravel(), expected, atol=2)


def test_one_class_has_no_rival(scene, out):
    kmr.segment(scene, out, confidence=True, k=1, reject=False)
    assert (read_map(out / "scene_confidence.tif") == 100).all()


def test_a_model_finds_its_bands_in_any_order(tmp_path, cube, out):
    files = [write_raster(tmp_path / f"S_B0{band + 2}.tif", cube[band]) for band in range(3)]
    kmr.apply(kmr.segment(files, out, confidence=True).model, files[::-1], tmp_path / "again", confidence=True)
    np.testing.assert_array_equal(*(read_map(folder / "S_confidence.tif") for folder in (out, tmp_path / "again")))


def test_a_batch_adds_it_and_does_not_take_it_for_a_scene(scene, tmp_path):
    assert batch(tmp_path, "-o", tmp_path) == {"scene.tif": "done"}
    assert batch(tmp_path, "-o", tmp_path, "--confidence") == {"scene.tif": "done"}
    assert batch(tmp_path, "-o", tmp_path, "--confidence") == {"scene.tif": "skipped"}
