import graphlib

import grimp


def test_no_imports_run_in_a_circle():
    """Imports within functions and those only for type checking count too."""
    graph = grimp.build_graph("kmr", cache_dir=None)
    order = graphlib.TopologicalSorter({each: graph.find_modules_directly_imported_by(each) for each in graph.modules})
    assert len(list(order.static_order())) == len(graph.modules)
