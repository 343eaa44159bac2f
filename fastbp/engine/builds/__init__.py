"""The compiled engine, one module per target and precision. Only `fastbp._backend` loads them."""
