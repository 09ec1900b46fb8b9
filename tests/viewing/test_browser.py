"""The page in a real browser. These tests are skipped where there is none."""

import shlex
import shutil
from pathlib import Path

import landscape
import numpy as np
import pytest
from rasterio.io import MemoryFile
from support import SAMPLES, invoke, read_json, write_raster

import kmr

BROWSER = next(filter(None, map(shutil.which, ["chromium", "google-chrome", "msedge"])), None)
pytestmark = pytest.mark.skipif(not BROWSER, reason="no Chromium is on the PATH")
HOSTILE = '</script><img src=x onerror="document.title=1"> & $(é) \\'


@pytest.fixture(scope="module")
def browser():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=BROWSER)


@pytest.fixture
def show(browser):
    """Opens a result's page. No page may raise an error or make a request."""
    context, faults = browser.new_context(viewport={"width": 1366, "height": 720}, offline=True), []

    def opened(result):
        page, url = context.new_page(), Path(kmr.view(result)["page"]).as_uri()
        page.on("pageerror", lambda error: faults.append(error))
        page.on(
            "request", lambda request: request.url.startswith((url, "data:", "blob:")) or faults.append(request.url)
        )
        page.goto(url)
        page.wait_for_selector(".is-ready")
        return page

    yield opened
    context.close()
    assert not faults


@pytest.fixture
def farm(out):
    return kmr.segment(SAMPLES / "farm.tif", out, k=6, method="spatial", table=True)


def names(page):
    return page.locator(".name").evaluate_all("fields => fields.map(field => field.value)")


def saved(page, folder):
    with page.expect_download() as download:
        page.keyboard.press("Control+s")
    download.value.save_as(path := folder / download.value.suggested_filename)
    return path


def on_screen(page, shape, row, col):
    """Where a pixel is in the map's element, while the whole scene is shown."""
    box = page.locator("#map").bounding_box()
    zoom = min(box["height"] / shape[0], box["width"] / shape[1])
    return {
        "x": box["width"] / 2 + (col + 0.5 - shape[1] / 2) * zoom,
        "y": box["height"] / 2 + (row + 0.5 - shape[0] / 2) * zoom,
    }


def screen(page):
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    with MemoryFile(page.locator("#map").screenshot()) as file, file.open() as dataset:
        return dataset.read()[:3].transpose(1, 2, 0)


def colour_at(shown, place):
    return tuple(shown[int(place["y"]), int(place["x"])])


def test_names_typed_by_keyboard_give_the_legend_of_the_same_edits(show, farm, tmp_path, monkeypatch):
    page = show(farm)
    page.locator(".name").first.focus()
    page.keyboard.press("ArrowRight")  # Takes the suggestion.
    page.keyboard.press("ArrowDown")
    for name in ("  Große   Wiese ", HOSTILE, "", "GROSSE WIESE"):
        page.keyboard.type(name)
        page.keyboard.press("Enter")
    page.locator(".colour").nth(4).fill("#123456")
    legend = saved(page, tmp_path)

    edits = {1: "water", 2: "Große Wiese", 3: HOSTILE, 5: "GROSSE WIESE"}
    expected = kmr.legend(farm.model, name=edits, color={5: "#123456"})
    assert legend.read_bytes().replace(b" ", b"") == expected.to_bytes().replace(b" ", b"") and expected.k == 5
    monkeypatch.chdir(tmp_path)
    assert invoke(*shlex.split(page.inner_text("#command"))[1:]).exit_code == 0
    assert [each["name"] for each in read_json("farm_named/farm_summary.json")["classes"]] == list(expected.names)

    again = show(tmp_path / "farm_named")
    assert names(again) == ["water", "Große Wiese", HOSTILE, "", ""] and again.title() == "farm"
    assert kmr.Model.load(saved(again, tmp_path)).digest() == expected.digest()


def test_undo_and_work_survive_a_reload(show, farm):
    page = show(farm)
    page.locator(".name").nth(1).fill("forest")
    page.click("#accept-all")
    suggested = names(page)
    assert all(suggested) and suggested[:2] == ["water", "forest"]
    page.locator(".name").nth(2).fill("half typed")
    page.reload()
    page.wait_for_selector(".is-ready")
    assert names(page)[2] == "half typed"
    page.keyboard.press("Control+z")
    assert names(page) == suggested
    page.click("#undo")
    assert names(page) == ["", "forest", "", "", "", ""]
    page.click("#redo")
    assert names(page) == suggested


def test_a_name_that_kmr_would_refuse_is_refused(show, farm):
    page = show(farm)
    page.locator(".name").first.fill("NoData")
    page.keyboard.press("Enter")
    assert "another name" in page.inner_text("#problem") and not any(names(page))


def test_the_map_shows_and_selects_the_class_of_each_pixel(show, farm):
    page, classes = show(farm), farm.classes
    page.fill("#opacity", "100")
    shown, pixels = screen(page), np.random.default_rng(0).integers(20, 108, (8, 2)).tolist()
    for row, col in pixels:
        place = on_screen(page, classes.shape, row, col)
        assert colour_at(shown, place) == farm.legend.colours[classes[row, col]]
        page.click("#map", position=place)
        assert page.inner_text(".is-selected .number") == str(classes[row, col])
    assert page.locator("#chips canvas").count() >= 2
    highlighted, others = screen(page), [each for each in pixels if classes[*each] != classes[row, col]]
    assert colour_at(highlighted, place) == colour_at(shown, place)
    assert all(max(colour_at(highlighted, on_screen(page, classes.shape, *each))) < 110 for each in others)


def test_panning_zooming_and_outlines(show, farm):
    page = show(farm)
    whole, middle = screen(page)[100:500, 100:500], np.s_[100:500, 100:500]
    page.mouse.move(700, 400)
    page.mouse.down()
    page.mouse.move(730, 400)
    page.mouse.up()
    assert (screen(page)[100:500, 130:530] == whole).mean() > 0.98 and not page.locator(".is-selected").count()
    scale = page.inner_text("#scale")
    for _ in range(3):
        page.press("#map", "+")
    assert (screen(page)[middle] == whole).mean() < 0.5 and page.inner_text("#scale") != scale
    page.click("#zoom-fit")
    page.check("#outlines")
    assert 0.9 < (screen(page)[middle] == whole).mean() < 0.995


def test_a_change_is_seen_under_a_slider(show, tmp_path, out):
    ground = landscape.ground()
    later = landscape.cleared(ground)
    dates = (
        write_raster(tmp_path / name, landscape.seen(cover)) for name, cover in (("a'&.tif", ground), ("b.tif", later))
    )
    page = show(kmr.change(*dates, out))
    assert page.inner_text("h1").startswith("a'&") and page.locator("#save").is_hidden()
    page.fill("#opacity", "0")
    place, seen = on_screen(page, ground.shape, *np.argwhere((ground != later)[10:, 10:])[0] + 11), []
    for share in ("0", "1000"):
        page.fill("#swipe", share)
        seen.append(sum(map(int, colour_at(screen(page), place))))
    assert seen[0] > seen[1] + 100  # Bare ground is brighter than the forest that it was.
