"""The compiled engine, for each instruction set and precision. Only `loader.py` imports them."""
