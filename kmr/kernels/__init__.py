"""Numba kernels: arrays in, arrays out. Their modules, and Numba, are imported only to compile."""

from kmr.kernels.toolchain.cache import Kernel

assign_labels = Kernel("assign", "assign")
sum_by_label = Kernel("sums", "sum_by_label")
distances_to_own = Kernel("sums", "distances_to_own")
find_valid = Kernel("validity", "find_valid")
make_features = Kernel("features", "make_features")
label_runs = Kernel("runs", "label_runs")
paint_runs = Kernel("runs", "paint_runs")
join_seam = Kernel("seams", "join_seam")
number_nodes = Kernel("seams", "number_nodes")
format_rows = Kernel("text", "format_rows")
trace_regions = Kernel("outlines", "trace_regions")
project = Kernel("features", "project")
find_contacts = Kernel("contacts", "find_contacts")
absorb_small = Kernel("graph", "absorb_small")
price_contacts = Kernel("graph", "price_contacts")
merge_contacts = Kernel("graph", "merge_contacts")
majority_classes = Kernel("graph", "majority_classes")
number_sets = Kernel("sets", "number_sets")
find_unsettled = Kernel("screening", "find_unsettled")
gather = Kernel("tiles", "gather")
