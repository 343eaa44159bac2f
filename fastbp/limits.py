"""The largest inputs that fastbp accepts. Anything larger is refused before any work."""

MAX_LAYERS = 100
MAX_UNITS = 1_000_000  # in one layer
MAX_WEIGHTS = 50_000_000
MAX_ROWS = 1_000_000_000
MAX_VALUES = 2_000_000_000  # in one array of data or results
MAX_TRIALS = 1_000_000_000
MAX_EPOCHS = 10_000_000  # float32 counts exactly up to 2**24
MAX_THREADS = 1024
MAX_LM_WEIGHTS = 5_000  # Levenberg–Marquardt holds two square matrices in each thread
MAX_MAGNITUDE = {"float64": 1e150, "float32": 1e18}  # of unscaled data, which gets squared
