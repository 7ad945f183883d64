"""What the kernels need to know about the processor."""

import os
import platform

import llvmlite.binding as llvm

from grokscope.errors import GrokscopeError

IS_X86 = platform.machine().lower() in ("x86_64", "amd64")


def vector_width() -> int:
    """Return the number of floats in a vector, such that seven vectors fit in the registers.

    That makes a vector four registers on AVX-512 and NEON, which have 32, and two on AVX2.
    """
    chosen = os.environ.get("GROKSCOPE_VECTOR_WIDTH")
    if not chosen:
        return 64 if IS_X86 and llvm.get_host_cpu_features().get("avx512f") else 16
    if chosen not in ("16", "64"):
        raise GrokscopeError(
            f"GROKSCOPE_VECTOR_WIDTH is {chosen!r}. "
            "Set it to 16 (AVX2, NEON) or 64 (AVX-512), or unset it."
        )
    return int(chosen)


WIDTH = vector_width()
