"""Benchmarks of fastbp against its peers: `python -m bench [SECTION...]`."""
