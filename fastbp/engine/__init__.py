"""Cython sources of the engine; docs/architecture.md is the map."""
