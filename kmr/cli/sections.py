"""`--help` in sections, with the options that most runs need first."""

import click

_COMMON = "output k method reference field distance bands aoi model min_size merge table polygons preview overwrite"
_SECTIONS = {
    "Which pixels and bands": "stack mosaic bounds res mask clouds cloud_buffer band_names nodata scale offset "
    "axes ortho",
    "A season": "series start end period composite",
    "Clustering": "weights blur_bands standardize mnf init init_clip centers seed restarts convergence max_iter "
    "unlabelled",
    "The reject class": "reject_sigma reject max_reject",
    "Regions": "connectivity merge_scale levels keep_rejects parcels",
    "Further outputs": "format co confidence band_stats simplify rgb",
    "Running": "threads memory scheduler as_json quiet verbose help",
}


class Command(click.Command):
    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        """An option that no section names is the command's own, and is listed with the common ones."""
        options = (each for each in self.get_params(context) if isinstance(each, click.Option))
        rows = {
            "help" if "--help" in each.opts else str(each.name): row
            for each in options
            if (row := each.get_help_record(context))
        }
        common = _take(rows, _COMMON)
        sections = {title: _take(rows, names) for title, names in _SECTIONS.items()}
        for title, own in {"Common options": [*common[:1], *rows.values(), *common[1:]], **sections}.items():
            if own:
                with formatter.section(title):
                    formatter.write_dl(own)


def _take(rows: dict[str, tuple[str, str]], names: str) -> list[tuple[str, str]]:
    return [rows.pop(name) for name in names.split() if name in rows]
