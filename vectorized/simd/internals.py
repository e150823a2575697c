"""Every use of numba's private interface. If a new numba breaks the kernel, look here first.

njit's options _nrt and no_cfunc_wrapper             compile without reference counts
Dispatcher._cache                                    takes a cache of our own
caching.FunctionCache: load_overload, save_overload  are overridden, to survive a bad cache
    and flush, and its file names, from __qualname__
compiler.Compiler: compile_extra, state.library      give an inlined function a library of our own
CodeLibrary._optimize_final_module, _final_module    skip optimising that function by itself
cgutils.pack_array, unpack_tuple                     pass a tile as one LLVM value
cgutils.get_item_pointer, voidptr_t                  find an entry's address
cgutils.get_or_insert_function                       declares an LLVM intrinsic
context.make_array, populate_array, _getvalue        take an array apart, and build a view
context.cast, get_dummy_value                        widen an integer, and return None

lowering.py uses only numba.extending and llvmlite, which are public. It does teach +, +=, -, *
and / about tiles for the whole process, but those rules match no other type.
"""

import hashlib
import inspect
import pickle
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any, cast

import numba
import numba.core.caching
import numba.core.cgutils
import numba.core.compiler
import numba.extending
from llvmlite import binding, ir

from . import tiles

_numba: Any = numba  # Its private parts have no type annotations.
_cgutils = _numba.core.cgutils

# Reference counts would cost more than the views that they guard. Without them, nothing that is
# compiled may allocate memory.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_CACHE_FAULTS = (OSError, EOFError, pickle.UnpicklingError)


def kernel[F: Callable[..., object]](function: F) -> F:
    """Compile a function to be called from Python, and keep it on disk."""
    compiled = _numba.njit(nogil=True, **_OPTIONS)(function)
    cache_on_disk(compiled, variant=f"{tiles.LANES} lanes")
    return cast(F, compiled)


def inlined[F: Callable[..., object]](function: F) -> F:
    """Let a kernel call a function. It stays a plain one for Python."""
    options = _OPTIONS | {"forceinline": True, "pipeline_class": _InliningCompiler}
    return cast(F, _numba.extending.register_jitable(**options)(function))


class _InliningCompiler(_numba.core.compiler.Compiler):  # type: ignore[misc]
    """Leave a function to be optimised and turned into machine code once, inside its kernel.

    numba would do both for the function alone, and again for each function above it.
    """

    def compile_extra(self, function: FunctionType) -> object:
        library = self.state.targetctx.codegen().create_library(function.__qualname__)

        def keep_for_inlining() -> None:
            for part in library._final_module.functions:
                if not part.is_declaration and part.linkage == binding.Linkage.external:
                    part.linkage = binding.Linkage.available_externally

        library._optimize_final_module = keep_for_inlining
        self.state.library = library
        return super().compile_extra(function)


def cache_on_disk(compiled: Any, variant: str = "") -> None:
    """Keep the machine code of an @njit function on disk. Anything else is left alone.

    numba's own cache watches only the function's file, and so misses an edit to a function that
    it calls. We add to the name a digest of every file in its folder, and of `variant`.
    """
    if not _numba.extending.is_jitted(compiled):
        return
    function = compiled.py_func
    digest = hashlib.sha256(f"{function.__module__} {variant}".encode())
    for path in sorted(Path(inspect.getfile(function)).parent.glob("*.py")):
        digest.update(path.read_bytes())
    renamed = FunctionType(function.__code__, function.__globals__)
    renamed.__qualname__ += f"_{digest.hexdigest()[:16]}"
    with suppress(RuntimeError):  # numba found no folder to write to, so every run will compile.
        compiled._cache = _ForgivingCache(renamed)


class _ForgivingCache(_numba.core.caching.FunctionCache):  # type: ignore[misc]
    """A cache only saves time, so a damaged file or a full disk must not stop the program."""

    def load_overload(self, signature: object, context: object) -> object:
        try:
            return super().load_overload(signature, context)
        except _CACHE_FAULTS:
            with suppress(OSError):
                self.flush()  # An empty index makes room for the code that is compiled next.
            return None

    def save_overload(self, signature: object, code: object) -> None:
        with suppress(*_CACHE_FAULTS):
            super().save_overload(signature, code)


class Emitter:
    """What lowering.py needs from numba while it writes one function's instructions."""

    def __init__(self, context: Any, builder: ir.IRBuilder) -> None:
        self._context, self.builder = context, builder

    def pack(self, values: Sequence[ir.Value]) -> ir.Value:
        return _cgutils.pack_array(self.builder, values)

    def unpack(self, packed: ir.Value) -> list[ir.Value]:
        return list(_cgutils.unpack_tuple(self.builder, packed))

    def integer(self, kind: object, value: ir.Value) -> ir.Value:
        return self._context.cast(self.builder, value, kind, _numba.types.intp)

    def none(self) -> ir.Value:
        return self._context.get_dummy_value()

    def array(self, kind: object, value: ir.Value) -> tuple[object, Any]:
        """Return an array in the form that `address` and `view` take."""
        return kind, self._context.make_array(kind)(self._context, self.builder, value)

    def address(self, array: tuple[object, Any], *index: ir.Value) -> ir.Value:
        return _cgutils.get_item_pointer(self._context, self.builder, *array, index)

    def view(
        self, kind: object, memory: tuple[object, Any], start: ir.Value, shape: Sequence[ir.Value]
    ) -> ir.Value:
        """Return a float64 matrix that begins at memory[start], and does not own its numbers."""
        made, itemsize = self._context.make_array(kind)(self._context, self.builder), start.type(8)
        self._context.populate_array(
            made,
            data=self.builder.gep(memory[1].data, [start]),
            shape=shape,
            strides=[self.builder.mul(shape[1], itemsize), itemsize],
            itemsize=itemsize,
            meminfo=None,
        )
        return made._getvalue()

    def call_on_address(self, intrinsic: str, address: ir.Value, *options: ir.Value) -> None:
        args = [self.builder.bitcast(address, _cgutils.voidptr_t), *options]
        kind = ir.FunctionType(ir.VoidType(), [arg.type for arg in args])
        declared = _cgutils.get_or_insert_function(self.builder.module, kind, intrinsic)
        self.builder.call(declared, args)
