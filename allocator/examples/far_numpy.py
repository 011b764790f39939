"""A NumPy matrix lives in far memory, and hints keep the pager ahead of a pass over it.

FARHEAP_LOCAL=16M python3 far_numpy.py
"""

import ctypes
import math
import weakref
from typing import Any

import numpy

far = ctypes.CDLL("libfarheap.so.0", use_errno=True)
far.far_calloc.argtypes = ctypes.c_size_t, ctypes.c_size_t
far.far_calloc.restype = ctypes.c_void_p
far.far_free.argtypes = (ctypes.c_void_p,)
far.far_last_error.restype = ctypes.c_char_p


def failure() -> OSError:
    return OSError(ctypes.get_errno(), far.far_last_error().decode())


def far_zeros(shape: tuple[int, ...], dtype: Any) -> Any:
    """As numpy.zeros. The memory is freed when the array and all of its views have gone."""
    size = math.prod(shape) * numpy.dtype(dtype).itemsize
    address = far.far_calloc(1, size)
    if not address:
        raise failure()
    block = (ctypes.c_char * size).from_address(address)
    weakref.finalize(block, far.far_free, address).atexit = False
    return numpy.frombuffer(memoryview(block), dtype).reshape(shape)


def hint(function: Any, array: Any) -> None:
    """Call far_prefetch, far_evict, far_pin or far_unpin on a contiguous array."""
    if function(ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes)) != 0:
        raise failure()


def main() -> None:
    rows, columns, step = 16384, 512, 512
    matrix = far_zeros((rows, columns), numpy.int64)
    for row in range(rows):
        matrix[row] = row
    weights = far_zeros((columns,), numpy.int64)
    weights[:] = range(columns)

    hint(far.far_pin, weights)  # Every step needs these.
    total = 0
    for start in range(0, rows, step):
        current, following = numpy.split(matrix[start:], [step, 2 * step])[:2]
        hint(far.far_prefetch, following)
        total += int((current @ weights).sum())
        hint(far.far_evict, current)
    hint(far.far_unpin, weights)
    print(f"the sum is {total}")


if __name__ == "__main__":
    main()
