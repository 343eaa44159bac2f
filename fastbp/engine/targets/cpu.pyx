"""CPU detection, built without extra instructions: even importing a wider target would use them."""

cdef extern from "cpu.h":
    bint cpu_runs_avx2()
    bint cpu_runs_avx512()


def supported_targets():
    """Names of the targets that this CPU runs, fastest first."""
    runs = {"avx512": cpu_runs_avx512(), "avx2": cpu_runs_avx2(), "baseline": True}
    return [name for name in runs if runs[name]]
