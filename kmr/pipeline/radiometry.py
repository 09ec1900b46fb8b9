from kmr.model.model import Model
from kmr.pipeline.job import Job
from kmr.pipeline.weather import in_the_models_year


def in_the_models_light(job: Job, model: Model | None) -> Job:
    return in_the_models_year(job, model)
