"""`--method spatial`: re-clustering with spatial context. `steps.py` lists the steps."""
