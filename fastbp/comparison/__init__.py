"""From batches to a verdict, with its tables and plots."""

from fastbp._pickles import find_moved_class

__getattr__ = find_moved_class
