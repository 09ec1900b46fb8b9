"""A sweep as one self-contained HTML page, with the counterparts of the paper's figures 2 to 5."""

import html
import io
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kmr.arrays import Array
from kmr.method.choose_k import Choice
from kmr.outputs.pages import article_page, data_url, image_tag, map_figure
from kmr.sweep.study import Study

_COLOURS = {"informed": "#0072b2", "random": "#e67800", "kmeans++": "#009e73"}
_AXIS_NAMES = {
    "k": "Classes, K",
    "convergence": "Convergence (%)",
    "iterations": "Iterations",
    "disparity": "Disparity",
    "adjusted_rand_index": "Adjusted Rand index",
}


def render_report(study: Study) -> str:
    title, footer = f"kmr sweep: {study.job.scenes[0].origin.stem}", "Every run is a row of the CSV beside this page."
    return article_page(title, _sections(study), footer)


def _sections(study: Study) -> Iterator[str]:
    scene, percent = study.job.scenes[0], study.convergence
    middle_k = min(study.axes.k, key=lambda k: abs(k - study.recommended_k))
    name = "disparity" if study.score == "disparity" else "agreement"
    reason = "It is what <code>-k auto</code> picks."
    if study.references:
        reason = f"It has the best {name}. Without a reference, <code>-k auto</code> picks {study.choice.k}."
    yield f"<p>{scene.grid.rows:,} x {scene.grid.cols:,} pixels, {len(study.job.selection.bands)} bands used.</p>"
    yield f'<p class="advice"><b>Recommended: K = {study.recommended_k}.</b> {reason}</p>'
    yield from (f"<p>Note: {html.escape(note)}.</p>" for note in study.job.notes)
    yield f"<h2>Segmentations</h2><p>At {percent:g}% convergence, on {study.sizes[0]} bands. Rejects are magenta.</p>"
    for init in study.axes.init:
        yield f'<h3>Initialisation: {html.escape(init)}</h3><div class="gallery">'
        yield map_figure(study.composite, "The scene")
        for k in (k for each, k in study.gallery if each == init):
            row = study.select(k=k, init=init, seed=0, bands=study.sizes[0], convergence=percent)[0]
            score = f", {name} {row[study.score]:.3f}" if study.references else ""
            yield map_figure(study.gallery[init, k], f"K = {k}: {row['regions']:,} regions{score}")
        yield "</div>"
    yield "<h2>Iterations against convergence</h2>"
    yield f"<p>At K = {middle_k}. Lines are means over seeds, and shading is their range.</p>"
    yield _chart(study, "convergence", "iterations", k=middle_k)
    yield f"<h2>Iterations against K</h2><p>At {percent:g}% convergence.</p>"
    yield _chart(study, "k", "iterations", convergence=percent)
    yield f"<h2>{name.title()} against K</h2>"
    if study.score != "disparity":
        yield "<p>Sparse labels trace no edges, so the classes are compared with them. Higher is better.</p>"
        yield _chart(study, "k", study.score, convergence=percent)
    elif study.references:
        yield f"<p>At {percent:g}% convergence and a tolerance of {study.tolerance:g} pixels. Lower is better.</p>"
        yield _chart(study, "k", "disparity", convergence=percent)
    else:
        yield "<p>Run with <code>--edges</code> or <code>--labels</code> to see this.</p>"
    if study.job.request.options.method == "spatial":
        yield "<h2>Choosing K</h2><p>The K whose mixture fits best, once each class has been paid for.</p>"
        yield _likelihood_chart(study.choice)
    else:
        yield "<h2>The elbow</h2><p>The K whose sum of squares lies furthest below the dashed line.</p>"
        yield _elbow_chart(study.choice)


def _chart(study: Study, x: str, y: str, **fixed: Any) -> str:
    """A panel for each number of bands, and a line for each initialisation."""
    across = min(3, len(study.sizes))
    down = -(-len(study.sizes) // across)
    figure = Figure(figsize=(max(6, 3.7 * across), 3.3 * down), layout="constrained")
    panels = figure.subplots(down, across, sharey=True, squeeze=False).ravel()
    positions = sorted(getattr(study.axes, x))
    for axes, size in zip(panels, study.sizes, strict=False):
        for init in study.axes.init:
            rows = study.select(bands=size, init=init, **fixed)
            values = np.array([[row[y] for row in rows if row[x] == position] for position in positions])
            axes.plot(positions, values.mean(axis=1), marker="o", color=_COLOURS[init], label=init)
            axes.fill_between(positions, values.min(axis=1), values.max(axis=1), color=_COLOURS[init], alpha=0.15, lw=0)
        axes.set(title=f"{size} bands", xlabel=_AXIS_NAMES[x])
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(alpha=0.25)
    for axes in panels[len(study.sizes) :]:
        axes.set_axis_off()
    panels[0].set_ylabel(_AXIS_NAMES[y])
    panels[0].legend(frameon=False)
    return _embedded(figure, f"{_AXIS_NAMES[y]} against {_AXIS_NAMES[x]}")


def _elbow_chart(choice: Choice) -> str:
    sums = np.minimum.accumulate(choice.scores)
    shares = np.maximum(sums / (sums[0] or 1), 1e-9)
    axes = _against_k(choice, shares, "Sum of squares, relative to K = 1")
    axes.plot([choice.tried[0], choice.tried[-1]], shares[[0, -1]], linestyle="--", color="grey")
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("")
    return _embedded(axes.figure, "Sum of squares against K")


def _likelihood_chart(choice: Choice) -> str:
    axes = _against_k(choice, np.subtract(choice.scores, max(choice.scores)), "Log likelihood, relative to the best")
    return _embedded(axes.figure, "Likelihood against K")


def _against_k(choice: Choice, values: Array, label: str) -> Any:
    axes = Figure(figsize=(6, 3.3), layout="constrained").subplots()
    axes.plot(choice.tried, values, marker="o", color=_COLOURS["informed"])
    axes.axvline(choice.k, color=_COLOURS["random"])
    axes.set(xlabel=_AXIS_NAMES["k"], ylabel=label, xticks=choice.tried)
    return axes


def _embedded(figure: Figure, description: str) -> str:
    buffer = io.BytesIO()
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return image_tag(data_url(buffer.getvalue(), "svg+xml"), description)
