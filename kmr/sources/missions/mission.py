"""A product: what its metadata says of its bands and clouds, and the scene that is made of those."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from kmr.errors import InputError
from kmr.files import names
from kmr.files.access import exists, open_file
from kmr.files.remote import forget
from kmr.files.stamps import stamp_file
from kmr.scene.scene import Scene
from kmr.scene.stack import Choose, assemble, default_bands
from kmr.sources.band_names import level_in
from kmr.sources.bands import Band
from kmr.sources.clouds import clear_reader
from kmr.sources.drivers.raster import describe_raster
from kmr.sources.grid import Grid
from kmr.sources.readers.reader import Reader
from kmr.sources.readers.regrid import onto

_MAX_METADATA_BYTES = 256 << 20


@dataclass(frozen=True)
class Layer:
    band: Band
    """Its type is a guess until the file is opened."""
    file: str
    index: int = 0


@dataclass(frozen=True)
class Product:
    stem: str
    metadata: str
    """The file that describes it."""
    about: dict[str, str | None]
    """`kind`, `platform` and `date`, for the summary."""
    layers: Sequence[Layer]
    clouds: Layer | None = None
    """One of `quality.CLOUD_LAYERS`."""
    cloud_outlines: tuple[str, Callable[[Grid], Reader]] | None = None
    """In its place: a file of polygons, and how to read the clear pixels from it."""
    is_reflectance: bool = True
    notes: tuple[str, ...] = field(default=())

    def scene(self, name: str, choose: Choose, keeps_clouds: bool, is_cropped: bool) -> Scene:
        """Only the files that are needed are opened, so a download of some bands will do."""
        bands, shown = (
            [replace(layer.band, level=level_in(self.stem)) for layer in self.layers],
            names.shown(name).rstrip("/"),
        )
        chosen = choose(bands, shown)
        used, parts = chosen or default_bands(bands), {}

        def part_of(layer: Layer, advice: str = "") -> Scene:
            if layer.file not in parts:
                if names.is_remote(layer.file) and names.outer_file(layer.file) != names.outer_file(self.metadata):
                    forget(layer.file)
                if not exists(layer.file):
                    missing = names.shown(layer.file).rpartition("/")[2]
                    raise InputError(f"{shown} lacks {missing}, which holds {layer.band.name}{advice}")
                parts[layer.file] = describe_raster(layer.file, is_lean=True, is_cropped=is_cropped)
            if layer.index >= len(parts[layer.file].bands):
                raise InputError(f"{parts[layer.file].name} has fewer bands than {shown} says")
            return parts[layer.file]

        sources = [(part_of(layer), layer.index) if n in used else None for n, layer in enumerate(self.layers)]
        bands = [_completed(band, *source) if source else band for band, source in zip(bands, sources, strict=True)]
        scene, files = assemble(next(iter(parts.values())), bands, sources, used), [self.metadata]
        masks: list[Reader] = []
        if self.clouds and (not keeps_clouds or exists(self.clouds.file)):
            layer = part_of(self.clouds, " and so the clouds: --clouds keep does without it")
            masks = [onto(clear_reader(str(self.clouds.band.name), layer.reader, keeps_clouds), scene.grid, "all")]
        elif self.cloud_outlines and not keeps_clouds:
            files.append(self.cloud_outlines[0])
            masks = [self.cloud_outlines[1](scene.grid)]
        files = list(dict.fromkeys(map(names.outer_file, files)))
        stamps = dict(zip(files, map(stamp_file, files), strict=True))
        stamps |= {file: stamp for part in parts.values() for file, stamp in zip(part.files, part.stamps, strict=True)}
        return replace(
            scene,
            name=shown,
            stem=self.stem,
            masks=tuple(masks),
            files=tuple(stamps),
            stamps=list(stamps.values()),
            identity=names.identity(name),
            drivers=scene.drivers[:1],
            notes=self.notes + self._cloud_notes(bool(masks), keeps_clouds),
            chosen=chosen,
            product=self.about,
            is_reflectance=self.is_reflectance,
            masks_clouds=bool(masks) and not keeps_clouds,
            cloud_masks=(0,) if masks and not keeps_clouds else (),
            finds_fill=any(bands[index].nodata is None and not bands[index].is_quality for index in used),
        )

    def _cloud_notes(self, has_mask: bool, keeps_clouds: bool) -> tuple[str, ...]:
        if keeps_clouds:
            return ()
        if not has_mask:
            return ("it has no cloud mask that kmr knows, so any clouds are kept",)
        source = self.clouds.band.name if self.clouds else "its outlines"
        return (f"clouds are left out by {source}: --clouds keep keeps them",)


def _completed(band: Band, part: Scene, index: int) -> Band:
    """The file says what the metadata does not."""
    own = part.bands[index]
    facts = {
        fact: getattr(own, fact) for fact in ("nodata", "wavelength", "scale", "offset") if getattr(band, fact) is None
    }
    return replace(band, **facts)


def read_metadata(file: str) -> bytes:
    with open_file(file) as opened:
        if opened.size > _MAX_METADATA_BYTES:
            raise InputError(f"{names.shown(file)} is over 256 MB, so it is no product's metadata")
        return opened.read_at(0, opened.size)


def beside(file: str, relative: str) -> str:
    """A file that metadata names, from that metadata's own folder and under the same signature."""
    path, query = names.split_query(file)
    return f"{path.rpartition('/')[0]}/{relative}{query}"
