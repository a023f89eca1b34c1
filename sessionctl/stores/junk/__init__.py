"""What agents leave behind outside their sessions, often in folders that they share with others.

`table.py` says what is junk. A store needs only the names that are given here.
"""

from sessionctl.stores.junk.scanning import Junk, traces
from sessionctl.stores.junk.table import variables

__all__ = ["Junk", "traces", "variables"]
