"""Points and polygons: for areas, references and objects alike. Start at `opening`. It needs the `polygons` extra."""
