"""Time kmr's other stages and commands, beside the tools that they replace.

Parts: regions threads cold merge objects table polygons sweep batch
"""

import os
import shutil
import sys
import tempfile
import time

import cc3d
import rasterio.features
from harness import HERE, IS_TINY, KMR, arguments, best, heading, read_map, row, seconds_of, segment, timed
from scenes import Recipe

import kmr

LARGE = Recipe("olinda", 5280, 5235, 6, "uint8", "tif")
MEDIUM = Recipe("olinda", 1500, 1500, 6, "uint8", "tif")
TILE = Recipe("multi", 10980, 10980, 10, "int16", "tif")
CUBE = Recipe("pines", 1015, 1015, 200, "int16", "tif")
SMALL = Recipe("hyper", 100, 100, 198, "int16", "bil")


class Parts:
    def __init__(self, settings):
        self.repeats, self.work, self.out = settings.repeats, settings.work, settings.work / "kmr"
        self.data = settings.data

    def scene(self, recipe):
        return recipe.build(self.data, self.work)

    def stage(self, recipe, stages, *options):
        """The least time that some stages took."""
        runs = [segment(self.scene(recipe), self.out, *options) for _ in range(self.repeats + 1)]
        return min(sum(run.summary["timings"][stage] for stage in stages) for run in runs)

    def compare(self, what, ours, other, theirs):
        row(what, f"{ours:.3g} s", other, f"{theirs:.3g} s", f"{theirs / ours:.1f}x")

    def regions(self):
        from kmr.engine.blocks import ArraySource, Blocks, cut
        from kmr.engine.threads import Threads
        from kmr.method.classifier import CLASSES
        from kmr.method.grow import grow

        classes = kmr.segment(self.scene(LARGE)).classes
        blocks = Blocks(cut([(ArraySource(classes[None]), (1, *classes.shape))], {}), Threads(2))
        for block in blocks.blocks:
            block.put(CLASSES, classes[block.start : block.stop].ravel())
        for way in (4, 8):
            ours = seconds_of(5, lambda way=way: list(grow(blocks, way).strips()))
            theirs = seconds_of(
                5, lambda way=way: cc3d.connected_components(classes, connectivity=way, out_dtype="uint32")
            )
            self.compare(f"Growing and painting {way}-connected regions, 28M pixels", ours, "cc3d", theirs)

    def threads(self):
        for recipe in (CUBE, LARGE):
            one, two = (self.stage(recipe, ["cluster"], "--threads", count) for count in (1, 2))
            self.compare(f"Clustering {recipe} on 2 threads", two, "1 thread", one)

    def cold(self):
        def first_run():
            with tempfile.TemporaryDirectory() as cache:
                return segment(self.scene(SMALL), self.out, env=os.environ | {"KMR_CACHE_DIR": cache})

        warm = best(self.repeats + 1, lambda: segment(self.scene(SMALL), self.out))
        self.compare(
            f"A warm run on {SMALL}", warm.seconds, "The first run ever", best(self.repeats, first_run).seconds
        )
        summary = self.out / f"{self.scene(SMALL).stem}_summary.json"
        for library in ("sklearn", "faiss"):
            command = sys.executable, HERE / "peer.py", library, self.scene(SMALL), summary, self.out
            self.compare(
                "The same", warm.seconds, f"{library} script", best(self.repeats, lambda c=command: timed(*c)).seconds
            )

    def merge(self):
        result = kmr.segment(self.scene(LARGE), k=6)
        sieve = seconds_of(self.repeats, lambda: rasterio.features.sieve(result.classes, 50))
        ours = self.stage(LARGE, ["merge"], "-k", 6, "--min-size", 50)
        self.compare(f"`--min-size 50`, {result.summary['regions'] / 1e6:.1f}M regions", ours, "GDAL's sieve", sieve)

    def objects(self):
        plain, merged = (
            best(self.repeats, lambda more=more: segment(self.scene(TILE), self.out, *more)).seconds
            for more in ([], ["--merge", "auto"])
        )
        self.compare(f"A plain run on {TILE}", plain, "`--merge auto`", merged)

    def table(self):
        from skimage.measure import regionprops_table

        ours, regions = self.stage(MEDIUM, ["table"], "--table"), read_map(self.out, self.scene(MEDIUM), "regions")
        theirs = seconds_of(
            1, lambda: regionprops_table(regions, properties=["label", "area", "centroid", "bbox", "perimeter"])
        )
        self.compare(f"`--table`, {regions.max():,} regions", ours, "`regionprops_table`", theirs)

    def polygons(self):
        ours, target = self.stage(MEDIUM, ["polygons"], "--polygons"), self.work / "gdal.gpkg"
        target.unlink(missing_ok=True)
        source = self.out / f"{self.scene(MEDIUM).stem}_regions.tif"
        theirs = timed("/usr/bin/python3", shutil.which("gdal_polygonize.py"), "-q", source, "-f", "GPKG", target)
        self.compare("`--polygons`, the same regions", ours, "`gdal_polygonize`", theirs.seconds)

    def sweep(self):
        for recipe in (SMALL, MEDIUM):
            grid, scene = ["-k", "2..6", "--seeds", 1, "--blur-bands", "all"], self.scene(recipe)
            ours = best(
                2, lambda s=scene, g=grid: timed(KMR, "sweep", s, "-o", self.out, "--overwrite", "-q", "--json", *g)
            )
            theirs = sum(
                segment(
                    scene, self.out, "-k", run["k"], "--init", run["init"], "--convergence", run["convergence"]
                ).seconds
                for run in ours.summary["rows"]
            )
            self.compare(f"`sweep` of 50 settings on {recipe}", ours.seconds, "50 runs of `segment`", theirs)

    def batch(self):
        inbox, ours, theirs = self.work / "inbox", self.work / "batch-kmr", self.work / "batch-peer"
        for seed in range(5 if IS_TINY else 500):
            Recipe("multi", 256, 256, 8, "int16", "tif", seed=seed).build(self.data, inbox)
        spent = tempfile.mkdtemp(dir=self.work)
        time.sleep(2)  # A batch waits for files that were written moments ago.

        def fresh(folder, *command, **options):
            if folder.exists():  # Not deleted yet: ext4 is slow to make files just after that.
                folder.rename(tempfile.mkdtemp(dir=spent))
            folder.mkdir()
            return timed(*command, **options)

        own = best(self.repeats + 1, lambda: fresh(ours, KMR, "batch", inbox, "-o", ours, "-q"))
        single = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        pool = best(
            self.repeats, lambda: fresh(theirs, sys.executable, HERE / "peer_pool.py", inbox, ours, theirs, env=single)
        )
        self.compare(
            "`batch` of 500 scenes of 256 x 256 x 8", own.seconds, "scikit-learn in a process pool", pool.seconds
        )
        rerun = best(self.repeats, lambda: timed(KMR, "batch", inbox, "-o", ours, "-q"))
        self.compare("The same batch when all is done", rerun.seconds, "Its first run", own.seconds)
        shutil.rmtree(spent)


if __name__ == "__main__":
    settings = arguments(__doc__)
    heading("kmr", "Time", "Against", "Time", "Ratio")
    for part in settings.only or __doc__.partition("Parts:")[2].split():
        getattr(Parts(settings), part)()
