"""Takes values and types, and writes the text of the ops that work on them.

No other part of the language knows the name or the syntax of an op, a type or an attribute. These
functions check nothing: `lang.ops` refuses what is wrong, in the user's terms.
"""

from mlir_nvgpu.lang.ir import arith, func, gpu, memory, scf, shared, tiles

__all__ = ["arith", "func", "gpu", "memory", "scf", "shared", "tiles"]
