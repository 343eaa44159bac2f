"""Networks, the encodings of columns and targets, and trained models."""

from fastbp._pickles import find_moved_class

__getattr__ = find_moved_class
