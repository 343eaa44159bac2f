"""Speex's echo canceller, from the system's libspeexdsp."""

import ctypes
import ctypes.util

import numba
import numpy as np

FRAME = 128  # samples, as in our own blocks
_SET_SAMPLING_RATE = 24

_path = ctypes.util.find_library("speexdsp")
if _path is None:
    raise ImportError("no libspeexdsp")
_speex = ctypes.CDLL(_path)
_speex.speex_echo_state_init.restype = ctypes.c_void_p
_cancel = _speex.speex_echo_cancellation
_cancel.argtypes, _cancel.restype = [ctypes.c_size_t] * 4, None


@numba.njit
def _cancel_frames(state, microphone, far, cleaned, samples):
    """Compiled, so that Speex pays for no Python between frames."""
    for at in range(0, 2 * (samples - FRAME + 1), 2 * FRAME):
        _cancel(state, microphone + at, far + at, cleaned + at)


def cancel(far, microphone, taps, rate):
    """The cleaned signal. All three are int16."""
    state = ctypes.c_void_p(_speex.speex_echo_state_init(FRAME, taps))
    _speex.speex_echo_ctl(state, _SET_SAMPLING_RATE, ctypes.byref(ctypes.c_int(rate)))
    cleaned = np.zeros_like(microphone)
    _cancel_frames(state.value, *(a.ctypes.data for a in (microphone, far, cleaned)), len(far))
    _speex.speex_echo_state_destroy(state)
    return cleaned
