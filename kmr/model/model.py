"""The model as users meet it: a fit that can be saved and loaded."""

import os
from pathlib import Path
from typing import Any

from kmr.files.documents import to_json
from kmr.files.publish import single_file
from kmr.model.fit import Fit
from kmr.model.legend import Legend
from kmr.model.reading import read_model
from kmr.model.writing import digest_of, to_document


class Model(Fit):
    """Applied to any scene, class numbers keep their meaning."""

    def __repr__(self) -> str:
        method = "spatial" if self.classifier.spatial else "paper"
        names = ", ".join(self.names[:12]) + (", ..." if self.k > 12 else "")
        return f"<kmr.Model: {self.k} classes ({names}) from {len(self.bands)} bands, method {method}>"

    def to_dict(self) -> dict[str, Any]:
        return to_document(self)

    def to_bytes(self) -> bytes:
        """The content of a model file."""
        return to_json(self.to_dict()).encode()

    def digest(self) -> str:
        """A hash that is the same for any two models that classify, name and colour alike."""
        return digest_of(self)

    def save(self, path: str | os.PathLike, overwrite: bool = False) -> None:
        with single_file(Path(path), overwrite) as draft:
            draft.write_bytes(self.to_bytes())

    @classmethod
    def load(cls, path: str | os.PathLike) -> "Model":
        return read_model(os.fspath(path), cls)


def legend_of(model: Model | None, classes: int) -> Legend:
    """A wholly clouded scene may have no model."""
    return model.legend if model else Legend.plain(classes)
