"""The largest inputs that fastbp accepts. Anything larger is refused before any work."""

# Networks and training
MAX_LAYERS = 100
MAX_UNITS = 1_000_000  # in one layer
MAX_WEIGHTS = 50_000_000
MAX_LM_WEIGHTS = 5_000  # Levenberg–Marquardt holds two square matrices in each thread
MAX_ROWS = 1_000_000_000
MAX_VALUES = 2_000_000_000  # in one array of data or results
MAX_MAGNITUDE = {"float64": 1e150, "float32": 1e18}  # of unscaled data, which gets squared
MAX_TRIALS = 1_000_000_000
MAX_EPOCHS = 10_000_000  # float32 counts exactly up to 2**24
MAX_THREADS = 1024
MAX_RULES = 1000  # that one argument of a command stands for, or that one tuning tries

# Streams
MAX_ONLINE_WEIGHTS = 2_000_000  # so that float32 counts a probe's samples exactly
MAX_DELAY = 10_000_000
MAX_DELAYED_VALUES = 200_000_000  # over all references and channels
MAX_REFERENCES = 1000
MAX_CHANNELS = 100_000
MAX_BANK_WEIGHTS = 50_000_000  # over all channels; Kalman's count as their square
MAX_KALMAN_WEIGHTS = 2000  # it holds four square matrices

# Fitting tables
MAX_CATEGORIES = 1000  # in one column
MAX_CLASSES = 1000
MAX_STARTS = 1000
MAX_FOLDS = 1000
MAX_TABLE_MAGNITUDE = 1e300  # leaves room for differences
MAX_ROW_WEIGHT = 1e100

# Files
MAX_TABLE_BYTES = 4 << 30
MAX_CELLS = 500_000_000
MAX_COLUMNS = 50_000
MAX_WAV_BYTES = (4 << 30) - 100  # of one to be written, whose header counts in 32 bits
MAX_HEADER_BYTES = 64 << 20  # of an archive
