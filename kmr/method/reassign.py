"""One iteration of k-means (eq. 4 and 5). Step 2 repeats it, and step 4 runs it once more without the rejects."""

from kmr.method.partition import Partition


def reassign(partition: Partition) -> int:
    """Move each center to its members' mean and assign the pixels again. Returns how many changed class."""
    changed = partition.assign(partition.means())
    return changed + partition.fill_empty(len(partition.centers))
