// Reads a call's arguments into a key and two lists of numbers. What to read of
// each type is told by launch/replay/readers.py.

#ifndef MLIR_NVGPU_PYTHON_EXT_LAUNCH_ARGUMENTS_H
#define MLIR_NVGPU_PYTHON_EXT_LAUNCH_ARGUMENTS_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

#include <nanobind/nanobind.h>

namespace launch {
namespace nb = nanobind;

/// An integer, or the bits of a float.
using Word = int64_t;

struct Arguments {
  /// False if the call has no key. The call in full then says what is wrong
  /// with it, if anything.
  bool read(nb::handle readers, nb::handle values, nb::handle settings);

  nb::handle values;
  /// The settings, and each argument's type, dtype, rank, GPU and stream.
  nb::object key;
  /// The sizes and then the strides of each array.
  llvm::SmallVector<Word, 48> layout;
  /// Each array's address and each number, in the order of the arguments.
  llvm::SmallVector<Word, 16> varying;
};

/// Throws the Python error for which `result` is null.
inline nb::object checked(PyObject *result) {
  if (!result)
    throw nb::python_error();
  return nb::steal(result);
}

inline Word toWord(nb::handle integer) {
  Word word = PyLong_AsLongLong(integer.ptr());
  if (word == -1 && PyErr_Occurred())
    throw nb::python_error();
  return word;
}

inline nb::object toInteger(Word word) {
  return checked(PyLong_FromLongLong(word));
}

inline nb::object apply(nb::handle function, nb::handle operand) {
  return checked(PyObject_CallOneArg(function.ptr(), operand.ptr()));
}

/// The tuple of `getItem(0)`, `getItem(1)` and so on.
template <typename GetItem>
nb::object makeTuple(size_t size, GetItem getItem) {
  nb::object tuple = checked(PyTuple_New(size));
  for (size_t index = 0; index < size; ++index)
    PyTuple_SET_ITEM(tuple.ptr(), index, getItem(index).release().ptr());
  return tuple;
}

/// The items of what must be a tuple.
inline llvm::ArrayRef<PyObject *> getItems(nb::handle tuple) {
  if (!PyTuple_Check(tuple.ptr()))
    throw nb::type_error("expected a tuple");
  return {&PyTuple_GET_ITEM(tuple.ptr(), 0),
          size_t(PyTuple_GET_SIZE(tuple.ptr()))};
}
} // namespace launch

#endif
