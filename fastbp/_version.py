__version__ = "0.1.0"

# Raised by any change that alters the bits of a trial, so that checkpoints never mix the two.
NUMERICS = 1
