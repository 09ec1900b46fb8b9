"""`--merge auto` in plain NumPy and dictionaries, from the docs' steps, for a scene that is one block and one cell."""

import numpy as np
import oracle
from scipy import ndimage

SIDES = [(-1, 0), (0, -1), (0, 1), (1, 0)]


def coordinates(cube, centers):
    _, lengths, axes = np.linalg.svd(centers - centers.mean(axis=0))
    image = ((cube.transpose(1, 2, 0) - centers.mean(axis=0)) @ axes[:4].T / lengths[0]).clip(-10, 10)
    steps = np.nan_to_num(np.concatenate([np.diff(image, axis=axis).reshape(-1, 4) for axis in (0, 1)]))
    energies, directions = np.linalg.eigh(steps.T @ steps)
    image = image @ directions * (energies + 1e-3 * energies.max()) ** -0.25
    return image / np.nanmean(np.linalg.norm(image - np.nanmean(image, axis=(0, 1)), axis=2)) / np.sqrt(2)


def averaged(image, taps):
    valid = ~np.isnan(image)
    for axis in (0, 1):
        total, weight = (
            ndimage.correlate1d(x, taps, axis, mode="constant") for x in (np.nan_to_num(image), valid * 1.0)
        )
        image = np.where(valid, total / np.maximum(weight, 1e-9), np.nan)
    return image


def steps_by_side(image):
    padded = np.pad(image, [(1, 1), (1, 1), (0, 0)], constant_values=np.nan)
    return [np.linalg.norm(np.roll(padded, (-dy, -dx), (0, 1)) - padded, axis=2)[1:-1, 1:-1] for dy, dx in SIDES]


def basins(gradient):
    heights, labels = np.pad(gradient, 1, constant_values=np.nan), np.zeros(gradient.shape, int)
    for row, col in np.argwhere(~np.isnan(gradient)):
        y, x = row + 1, col + 1
        while lower := [(y + dy, x + dx) for dy, dx in SIDES if heights[y + dy, x + dx] < heights[y, x]]:
            y, x = min(lower, key=heights.__getitem__)
        labels[row, col] = y * heights.shape[1] + x
    return oracle.regions(labels)


def climb(ids, image, steps, texture, rung):
    limit, evenness = 2 ** (rung / 3), max(0, rung - 3) / 4000
    sizes = dict(enumerate(np.bincount(ids.ravel()).tolist()))
    means = {region: image[ids == region].mean(axis=0) for region in range(1, ids.max() + 1)}
    borders = {region: {} for region in means}
    for (dy, dx), step in zip(SIDES[:2], steps, strict=False):
        for y, x in np.argwhere(~np.isnan(step)):
            if (a := ids[y, x]) != (b := ids[y + dy, x + dx]):
                borders[b][a] = borders[a].setdefault(b, [])
                borders[a][b].append((step[y, x], (step[y, x] / texture[y, x]) ** 1.5))

    def cost(a, b, border):
        step, contrast = np.mean(border, axis=0)
        size = sizes[a] * sizes[b] / (sizes[a] + sizes[b])
        shape = np.sqrt(np.sqrt(size) / len(border) * (1 + evenness * size))
        return (np.linalg.norm(means[a] - means[b]) + step) * contrast**2 * shape / 0.05

    cheapest = {a: min((cost(a, b, own), b) for b, own in borders[a].items()) for a in means if borders[a]}
    roots, grown = np.arange(ids.max() + 1), set()
    for region, (price, neighbour) in cheapest.items():
        other = roots[neighbour]
        if region in grown or sizes[other] < sizes[region]:
            continue
        if np.sqrt(sizes[region] / 5) <= limit or max(price, cost(region, other, borders[region][neighbour])) <= limit:
            root, total = min(region, other), sizes[region] + sizes[other]
            means[root], sizes[root] = (means[region] * sizes[region] + means[other] * sizes[other]) / total, total
            roots[np.isin(roots, [region, other])] = root
            grown |= {region, other}
    return oracle.regions(roots[ids])


def merge_auto(cube, centers, scale):
    image = coordinates(cube, centers)

    def mean(steps):
        return np.ma.masked_invalid(steps).mean(axis=0).filled(np.nan)

    texture = averaged(np.sqrt(mean(steps_by_side(image))), np.ones(17)) ** 2 + 0.12
    steps = steps_by_side(averaged(image, np.array([1.0, 6, 12, 6, 1])))
    maps = {-16: basins(mean(steps))}
    for rung in range(-15, 10):
        maps[rung] = climb(maps[rung - 1], image, steps, texture, rung)
    sizes = np.bincount(maps[-4].ravel())[1:]
    shift = np.average(np.log2(sizes / 500).clip(-4, 4), weights=sizes).round().clip(-3, 3)
    return maps[round(3 * np.log2(scale)) + int(shift)]
