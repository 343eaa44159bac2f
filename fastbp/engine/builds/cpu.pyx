"""CPU detection, built without extra instructions: even importing a wider build would use them."""

cdef extern from "cpu.h":
    bint cpu_runs_avx2()
    bint cpu_runs_avx512()


def supported_isas():
    """The instruction sets that this CPU runs, fastest first."""
    runs = {"avx512": cpu_runs_avx512(), "avx2": cpu_runs_avx2(), "baseline": True}
    return [name for name in runs if runs[name]]
