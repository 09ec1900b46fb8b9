"""From scenes to results: the stages in order, within the resources that a run has."""
