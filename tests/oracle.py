"""The method in plain float64 NumPy and SciPy. It shares no code with kmr."""

from types import SimpleNamespace

import numpy as np
from scipy import linalg, ndimage


def spectra(cube, valid=None):
    flat = np.asarray(cube, np.float64).reshape(len(cube), -1).T
    return flat if valid is None else flat[valid.ravel()]


def preprocess(pixels, blur_bands=None, standardize=False, distance="euclidean"):
    if blur_bands:
        pixels = np.column_stack([run.mean(axis=1) for run in np.array_split(pixels, blur_bands, axis=1)])
    if standardize:
        deviations = pixels.std(axis=0)
        pixels = (pixels - pixels.mean(axis=0)) / np.where(deviations > 0, deviations, 1)
    if distance == "angle":
        lengths = np.linalg.norm(pixels, axis=1, keepdims=True)
        pixels = pixels / np.where(lengths > 0, lengths, 1)
    return pixels


def nearest(pixels, centers):
    distances = np.column_stack([((pixels - center) ** 2).sum(axis=1) for center in centers])
    return distances.argmin(axis=1), distances.min(axis=1)


class EmptyClass(Exception):
    """The repair is kmr's own choice, so the oracle has no answer."""


def means(pixels, labels, count):
    if len(np.unique(labels)) < count:
        raise EmptyClass
    return np.array([pixels[labels == label].mean(axis=0) for label in range(count)])


def informed(pixels, count, clip=0.5):
    energies = pixels.mean(axis=1)
    ordered, skip = np.sort(energies), int(np.floor(clip / 100 * (len(energies) - 1)))
    low, high = ordered[skip], ordered[-1 - skip]
    return means(pixels, np.clip(np.floor((energies - low) / (high - low) * count), 0, count - 1), count)


def classify(pixels, centers, convergence=2.0, max_iter=50, reject_sigma=3.0):
    count, iterations, converged = len(centers), 1, False
    labels, squared = nearest(pixels, centers)
    while iterations < max_iter and not converged:
        centers, before = means(pixels, labels, count), labels
        labels, squared = nearest(pixels, centers)
        iterations, converged = iterations + 1, (labels != before).sum() * 100 <= convergence * len(pixels)
    sigmas = np.sqrt(np.bincount(labels, squared, count) / np.maximum(np.bincount(labels, minlength=count) - 1, 1))
    kept = np.ones(len(pixels), bool) if reject_sigma is None else np.sqrt(squared) <= reject_sigma * sigmas[labels]
    final = means(pixels[kept], labels[kept], count)
    last = nearest(pixels[kept], final)[0]
    means(pixels[kept], last, count)
    numbers = np.argsort(np.argsort(final.mean(axis=1), kind="stable")) + 1
    classes = np.full(len(pixels), count + 1)
    classes[kept] = numbers[last]
    return SimpleNamespace(classes=classes, iterations=iterations, converged=converged, sum_of_squares=squared.sum())


def class_map(cube, valid=None, k=5):
    """The default method on the valid pixels."""
    valid = np.ones(cube.shape[1:], bool) if valid is None else valid
    pixels, classes = spectra(cube, valid), np.zeros(valid.shape, int)
    classes[valid] = classify(pixels, informed(pixels, k)).classes
    return classes


def regions(classes, connectivity=4):
    structure = ndimage.generate_binary_structure(2, 1 if connectivity == 4 else 2)
    found = np.zeros(classes.shape, np.int64)
    for value in np.unique(classes[classes > 0]):
        labels = ndimage.label(classes == value, structure)[0]
        found[labels > 0] = labels[labels > 0] + found.max()
    ids, firsts = np.unique(found, return_index=True)
    numbers = np.zeros(found.max() + 1, np.int64)
    numbers[ids[ids > 0][np.argsort(firsts[ids > 0])]] = np.arange(1, (ids > 0).sum() + 1)
    return numbers[found]


def disparity(ids, edges, tolerance=2):
    """For maps without nodata."""
    boundaries = np.zeros(ids.shape, bool)
    boundaries[:-1] |= ids[:-1] != ids[1:]
    boundaries[:, :-1] |= ids[:, :-1] != ids[:, 1:]
    if not boundaries.any() or not edges.any():
        return float(boundaries.any() or edges.any())
    stray = (ndimage.distance_transform_edt(~edges)[boundaries] > tolerance).sum()
    missed = (ndimage.distance_transform_edt(~boundaries)[edges] > tolerance).sum()
    return (stray + missed) / (boundaries.sum() + edges.sum())


def steps(cube, valid):
    """The differences between valid pixels that are side by side or one above the other."""
    cube = np.asarray(cube, np.float64)
    across, down = (
        np.diff(cube, axis=2)[:, valid[:, 1:] & valid[:, :-1]],
        np.diff(cube, axis=1)[:, valid[1:] & valid[:-1]],
    )
    return np.hstack([across, down]).T


def mnf(cube, valid, count):
    """The valid pixels on the first components, each of which rises with brightness."""
    pixels, differences = spectra(cube, valid), steps(cube, valid)
    axes = linalg.eigh(np.cov(pixels.T), differences.T @ differences / len(differences) / 2)[1][:, ::-1][:, :count]
    components = (pixels - pixels.mean(axis=0)) @ axes
    return components * np.sign(pixels.sum(axis=1) @ components)


def widened(marked, radius):
    """True within that many pixels of a marked one."""
    rows, cols = np.indices(marked.shape)
    near = [(rows - row) ** 2 + (cols - col) ** 2 <= radius**2 for row, col in np.argwhere(marked)]
    return np.any([marked, *near], axis=0)


def composite(cubes, clear, periods, count):
    """Each period's median of the clear dates, interpolated in time, as (periods x bands, rows, cols)."""
    cubes, periods = np.asarray(cubes, float), np.asarray(periods)
    out = np.full((count, *cubes.shape[1:]), np.nan)
    for row, col in np.argwhere(np.any(clear, axis=0)):
        seen = np.asarray(clear)[:, row, col]
        known = np.unique(periods[seen])
        medians = np.array([np.median(cubes[seen & (periods == each), :, row, col], axis=0) for each in known])
        out[:, :, row, col] = np.transpose([np.interp(range(count), known, band) for band in medians.T])
    return out.reshape(-1, *cubes.shape[2:])
