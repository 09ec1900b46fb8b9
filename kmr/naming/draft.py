"""A legend while it is being made. Its classes keep their numbers until it is finished."""

from dataclasses import replace
from typing import Any

import numpy as np

from kmr.engine.blocks import Blocks
from kmr.errors import InputError, UsageError
from kmr.method.paper import Classes
from kmr.method.regroup import Split, count_clusters, live_centers
from kmr.method.split import split_class
from kmr.method.tally import Tally
from kmr.model.cover import suggest_names
from kmr.model.legend import LONGEST_NAME, Entry
from kmr.model.model import Model
from kmr.model.palette import Colour, as_hex


class Draft:
    """Classes count from 0."""

    def __init__(self, model: Model) -> None:
        self._fit = model
        self.entries, self._splits = list(model.classes), model.splits
        self._former: list[str | None] = list(model.names)
        self._leaders: dict[int, int] = {}
        """For a class that is joined to an earlier one, that one."""

    @property
    def model(self) -> Model:
        """With nothing joined yet."""
        return self._fit.with_classes(tuple(self.entries), self._splits)

    def find(self, selector: str, prefers_present: bool = False) -> list[int]:
        """The classes with a number, or else with a name: the one that they had in the model, or the present one."""
        count = len(self.entries)
        if selector.isdecimal() and 1 <= int(selector) <= count:
            return [int(selector) - 1]
        for names in (self._former, [entry.name for entry in self.entries])[:: -1 if prefers_present else 1]:
            if found := [index for index, name in enumerate(names) if name and name.casefold() == selector.casefold()]:
                return found
        known = ", ".join(dict.fromkeys(entry.name for entry in self.entries[:20] if entry.name))
        has = f"1 to {count} ({known})" if known else f"1 to {count}"
        raise UsageError(f"the model has no class {selector!r}: it has {has}")

    def name(self, index: int, name: str) -> None:
        self.entries[index] = self.entries[index]._replace(name=name)

    def join(self, indexes: list[int]) -> None:
        """With all that will be one class with any of them. They take the first name that any has."""
        members = [member for group in self._groups() if set(group) & set(indexes) for member in group]
        self._leaders |= dict.fromkeys(members, min(members))
        name = next(filter(None, (self.entries[member].name for member in sorted(members))), None)
        for member in members:
            self.entries[member] = self.entries[member]._replace(name=name)

    def paint(self, index: int, colour: Colour) -> None:
        """And all that will be one class with it."""
        for member in next(group for group in self._groups() if index in group):
            self.entries[member] = self.entries[member]._replace(colour=colour)

    def learn_spectra(self, stored: Tally) -> None:
        """For a model that has none of its own, from the tally of a scene's classes."""
        if self._fit.cluster_spectra is None:
            spectra = np.zeros((self._clusters, stored.size))
            for entry, mean in zip(self.entries, np.nan_to_num(stored.means()), strict=True):
                spectra[list(entry.clusters)] = mean
            self._fit = replace(self._fit, mean_spectra=spectra)

    def split(self, blocks: Blocks, classes: Classes, found: list[int], parts: int) -> None:
        """The darkest part keeps the class's number and the others come last, so that no other class changes."""
        index, entry = found[0], self.entries[found[0]]
        if not classes.tally.counts[index]:
            raise InputError(f"the scene has no pixel of class {index + 1}, so that cannot be split")
        centers, tally = split_class(blocks, classes.classifier, index + 1, parts)
        if len(centers) < parts:
            raise InputError(f"class {index + 1} has only {len(centers)} distinct spectra, too few for {parts} parts")
        if classes.classifier.spatial:  # The last axis stands for rarity. It leaves the parts' borders where they are.
            centers[:, -1] = live_centers(classes.classifier.decider.centers, self._splits)[entry.clusters[0]][-1]
        targets, known = (
            (entry.clusters[0], *range(self._clusters, self._clusters + parts - 1)),
            self._fit.cluster_spectra,
        )
        assert known is not None
        known = np.pad(known, ((0, parts - 1), (0, 0)))
        known[list(targets)] = tally.means()
        if (shares := self._fit.shares) is not None:
            whole, shares = min(1, shares[list(entry.clusters)].sum()), np.pad(shares, (0, parts - 1))
            shares[list(entry.clusters)] = 0
            shares[list(targets)] = whole * tally.counts / tally.counts.sum()
        self._fit = replace(self._fit, mean_spectra=known, shares=shares)
        self._splits += (Split(entry.clusters, targets, centers),)
        taken = {other.name.casefold() for other in self.entries if other.name}
        stem = (entry.name or "")[: LONGEST_NAME - 8]
        names = (name for n in range(1, parts + len(taken) + 1) if (name := f"{stem} {n}").casefold() not in taken)
        self.entries[index], *rest = (Entry((target,), entry.name and next(names)) for target in targets)
        self.entries += rest

    def finished(self) -> Model:
        entries = []
        for group in self._groups():
            members = [self.entries[index] for index in group]
            clusters = tuple(sorted(cluster for member in members for cluster in member.clusters))
            colour = next(filter(None, (member.colour for member in members)), None)
            entries.append(Entry(clusters, members[0].name, colour))
        return self._fit.with_classes(tuple(entries), self._splits)

    def describe(self, finished: Model) -> list[dict[str, Any]]:
        legend, shares, suggestions = finished.legend, finished.shares, suggest_names(finished)
        return [
            {
                "class": value,
                "name": legend.names[value],
                "color": as_hex(legend.colours[value]),
                "from": [n + 1 for n in group],
                "share": None if shares is None else float(shares[list(entry.clusters)].sum()),
                "suggestion": None if entry.name else suggestions[value - 1],
            }
            for value, (group, entry) in enumerate(zip(self._groups(), finished.classes, strict=True), 1)
        ]

    @property
    def _clusters(self) -> int:
        return count_clusters(len(self._fit.classifier.centers), self._splits)

    def _groups(self) -> list[list[int]]:
        """The classes that will be one, in the order of their lowest numbers."""
        groups: dict[object, list[int]] = {}
        for index, (_, name, _) in enumerate(self.entries):
            groups.setdefault(name.casefold() if name else self._leaders.get(index, index), []).append(index)
        return list(groups.values())
