"""Fill in the summary of a run."""

import numpy as np

from kmr.arrays import Array
from kmr.method.iterate import Run
from kmr.method.tally import Tally
from kmr.model.legend import Legend
from kmr.model.model import Model, legend_of
from kmr.model.palette import as_hex
from kmr.outputs.summary import CLOUDED, FitReport, Summary
from kmr.pipeline.job import Job

MOST_CLASSES_PAIRED = 256


def describe_fit(job: Job, run: Run | None, tally: Tally, model: Model | None) -> FitReport:
    """`run` is None where nothing was fitted."""
    notes, classes, request, scene = job.notes, len(tally.counts), job.request, job.scenes[0]
    if run and classes < request.classes and request.options.k != "auto":
        notes.append(f"used {classes} of the {request.classes} classes: there are no more distinct spectra")
    if run and not run.converged:
        notes.append(f"did not converge in {run.iterations} iterations (--max-iter)")
    if run and model and model.classifier.features.deviations and (say := job.say) and not request.options.weights:
        notes.append(f"each role has an equal say ({', '.join(dict.fromkeys(say.roles))}): see --weights")
    rejected = job.valid_pixels - int(tally.counts.sum())
    return FitReport(
        k=classes,
        valid_pixels=job.valid_pixels,
        nodata_pixels=sum(scene.grid.size for scene in job.scenes) - job.valid_pixels,
        bands_used=[band + 1 for band in job.selection.bands],
        band_names=[scene.bands[band].name for band in job.selection.bands],
        bands_dropped=job.selection.describe_dropped(),
        units=scene.units,
        notes=notes,
        iterations=run.iterations if run else 0,
        converged=run.converged if run else True,
        sum_of_squares=run.sum_of_squares * model.distance_unit**2 if run and model else None,
        class_pixels=[*tally.counts.tolist(), rejected],
        reject_share=rejected / max(1, job.valid_pixels),
    )


def summarise(
    job: Job,
    model: Model | None,
    run: Run | None,
    clustered: Tally,
    stored: Tally,
    regions: int,
    legend: Legend | None = None,
) -> Summary:
    """`clustered` tallies the class map after preprocessing, and `stored` before it. `legend` replaces the model's."""
    scene, means, reporting = job.scenes[0], stored.means(), job.reporting
    legend = legend or legend_of(model or job.request.model, len(means))
    sigmas = stored.sigmas(means, np.array(reporting.gains))
    columns = stored.counts.tolist(), clustered.rejects.tolist(), _finite(sigmas), _finite(reporting(means))
    return Summary(
        status=CLOUDED if job.is_clouded else "done",
        scene=scene.name,
        source=scene.origin.identity,
        locations=list(scene.origin.locations) or None,
        product=scene.origin.product,
        series=scene.season.describe() if scene.season else None,
        stacked_files=len(scene.origin.drivers),
        inputs=list(scene.origin.stamps),
        options=job.request.record(),
        rows=scene.grid.rows,
        cols=scene.grid.cols,
        **vars(describe_fit(job, run, clustered, model)),
        cloud_pixels=job.selection.clouded if scene.counts_clouds else None,
        regions=regions,
        wavelengths=[scene.bands[band].wavelength for band in job.selection.bands],
        initial_centers=_initial_centers(run, model) if run and model else None,
        classes=[
            {
                "class": number,
                "name": legend.names[number],
                "color": as_hex(legend.colours[number]),
                "pixels": pixels,
                "rejects": rejects,
                "sigma": sigma if pixels else None,
                "mean": mean if pixels else None,
            }
            for number, (pixels, rejects, sigma, mean) in enumerate(zip(*columns, strict=True), 1)
        ],
        separability=_finite(_separability(clustered)) if len(means) <= MOST_CLASSES_PAIRED else None,
        resources={"threads": job.budget.threads, "memory": job.budget.limit, "storage": job.storage},
    )


def _initial_centers(run: Run, model: Model) -> list:
    """The spatial method's are not spectra, and have no units."""
    return (run.initial_centers if model.classifier.spatial else model.to_reported(run.initial_centers)).tolist()


def summarise_clouded(job: Job) -> Summary:
    empty = Tally.about(np.zeros((job.request.classes, len(job.selection.bands))))
    return summarise(job, None, None, empty, empty, 0)


@np.errstate(all="ignore")
def _separability(tally: Tally) -> Array:
    """The distance between two classes' means over the sum of their sigmas."""
    means = tally.means()
    sigmas = tally.sigmas(means)
    distances = np.array([np.linalg.norm(means - mean, axis=1) for mean in means])
    return np.where(distances == 0, 0, distances / (sigmas[:, None] + sigmas))


def _finite(values: Array) -> list:
    """JSON has no NaN."""
    is_finite = np.isfinite(values)
    return values.tolist() if is_finite.all() else np.where(is_finite, values.astype(object), np.array(None)).tolist()
