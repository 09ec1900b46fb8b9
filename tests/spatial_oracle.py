"""The steps of the spatial method in plain float64 NumPy and SciPy. It shares no code with kmr."""

import numpy as np
import oracle
from scipy import linalg, special, stats


def log_spectra(cube, valid):
    """For bands that are not negative."""
    pixels = oracle.spectra(cube, valid)
    means = pixels.clip(*np.percentile(pixels, [1, 99], axis=0)).mean(axis=0)
    return np.log(np.maximum(cube, 0) / means[:, None, None] + 0.2)


def components(cube, valid, count=12):
    """In sixteenths of their noise, with the distance at which two pixels no longer mix."""
    logs = log_spectra(cube, valid)
    pixels, steps = oracle.spectra(logs, valid), oracle.steps(logs, valid)
    covariance = np.cov(pixels.T, bias=True)
    noise = steps.T @ steps / len(steps) / 2 + 1e-4 * covariance
    axes = linalg.eigh(covariance, noise + 0.002 * np.trace(noise) / len(noise) * np.eye(len(noise)))[1][:, -count:]
    centered = pixels - pixels.mean(axis=0)
    turns, sizes, _ = np.linalg.svd(np.linalg.lstsq(centered @ axes, centered)[0], full_matrices=False)
    axes = axes @ turns * sizes**0.25
    axes *= 16 / np.sqrt(np.diag(axes.T @ noise @ axes).mean()) * np.sign(centered.sum(axis=1) @ centered @ axes)
    planes = np.einsum("brc,ba->arc", logs - pixels.mean(axis=0)[:, None, None], axes)
    return planes, min(np.sqrt((centered @ axes).var(axis=0).sum()), 16 * 35 / np.sqrt(len(planes)))


def smooth(planes, valid, limit):
    planes = np.pad(np.where(valid, planes, np.nan), ((0, 0), (16, 16), (16, 16)), constant_values=np.nan)
    for span in (16, 8, 4, 2, 1):
        for axis in (1, 2):
            total, weights = planes.copy(), 1
            for others in (np.roll(planes, span, axis), np.roll(planes, -span, axis)):
                weight = np.fmax(1 - ((others - planes) ** 2).sum(axis=0) / limit**2, 0) ** 4
                total, weights = total + weight * np.nan_to_num(others), weights + weight
            planes = total / weights
    return planes[:, 16:-16, 16:-16]


def log_probabilities(points, means, covariance, shares):
    return np.array([stats.multivariate_normal(mean, covariance).logpdf(points) for mean in means]).T + np.log(shares)


def mixture(points, labels, brightening):
    """Means, covariance and shares."""
    floor = 0.025 * np.cov(points.T, bias=True) + 0.2 * 16**2 * np.eye(len(brightening))
    weights = np.eye(labels.max() + 1)[labels]
    for _ in range(25):
        shares, means = weights.mean(axis=0), [np.average(points, 0, own) for own in weights.T]
        within = sum(
            share * np.cov(points.T, aweights=own, bias=True) for share, own in zip(shares, weights.T, strict=True)
        )
        fitted = np.array(means), within + floor + 0.05**2 * np.outer(brightening, brightening), shares
        weights = special.softmax(log_probabilities(points, *fitted), axis=1)
    return fitted


def components_by(model, cube):
    spatial = model["spatial"]
    gains = np.array(spatial["gains"])
    logs = np.where(gains, np.log(np.maximum(cube.T * gains + spatial["shifts"], 0.2)), cube.T)
    return ((logs - spatial["components"]["origin"]) @ np.transpose(spatial["components"]["axes"])).T.round()


def distances(model, cube, valid, section="spatial"):
    """From a model's JSON alone: each valid pixel's distance from each class, or from each small cluster."""
    pixels = oracle.spectra(smooth(components_by(model, cube), valid, model["spatial"]["limit"]).round(), valid)
    whitened = (pixels - model[section]["whitening"]["origin"]) @ np.transpose(model[section]["whitening"]["axes"])
    return np.linalg.norm(whitened[:, None] - np.array(model[section]["centers"]), axis=2)


def object_means(values, objects):
    """Each row becomes the mean of the rows of its object."""
    return np.array([np.bincount(objects, column) / np.maximum(np.bincount(objects), 1) for column in values.T]).T[
        objects
    ]


def apply(model, cube, valid, levels=()):
    """`levels` are maps of nested objects, for a model that has `voting`."""
    found, classes = distances(model, cube, valid), np.zeros(valid.shape, int)
    nearest = own = found.argmin(axis=1)
    if voting := model.get("voting"):
        clusters = distances(model, cube, valid, "voting").argmin(axis=1)
        scores = sum(object_means(np.array(voting["weights"])[clusters], level[valid]) for level in levels)
        own = np.where(
            np.take(voting["is_open"], nearest),
            (scores + np.array(voting["own_weights"])[clusters]).argmax(axis=1),
            nearest,
        )
    classes[valid] = np.where(found.min(axis=1) > np.take(model["spatial"]["radii"], nearest), model["k"], own) + 1
    return classes
