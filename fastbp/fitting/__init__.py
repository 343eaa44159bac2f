"""From a table to a model, with nothing to tune."""

from fastbp._pickles import find_moved_class

__getattr__ = find_moved_class
