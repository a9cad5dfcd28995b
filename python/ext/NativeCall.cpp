// Calls a C function by its address, several times faster than ctypes or
// CUDA's bindings do. A warm launch is mostly such calls.

#include "Bindings.h"

#include <array>
#include <cstdint>
#include <tuple>

namespace nb = nanobind;

/// Takes integers and pointers, and gives the `int` result. On x86-64 each of
/// those fills a word, and a callee ignores any extra ones.
static PyObject *callNative(PyObject *address, PyObject *const *values,
                            Py_ssize_t count) {
  std::array<uint64_t, 12> words = {};
  if (size_t(count) > words.size())
    return PyErr_Format(PyExc_TypeError, "expected at most 12 integers");
  for (Py_ssize_t index = 0; index < count; ++index)
    words[index] = PyLong_AsUnsignedLongLongMask(values[index]);
  void *function = PyLong_AsVoidPtr(address);
  if (PyErr_Occurred())
    return nullptr;
  int result = std::apply(
      [&](auto... arguments) {
        nb::gil_scoped_release release;
        return reinterpret_cast<int (*)(decltype(arguments)...)>(function)(
            arguments...);
      },
      words);
  return PyLong_FromLong(result);
}

void bindNativeCall(nb::module_ &module) {
  static PyMethodDef definition = {
      "call_native", reinterpret_cast<PyCFunction>((void *)callNative),
      METH_FASTCALL, nullptr};
  module.def("native_function", [](nb::int_ address) {
    return nb::steal<nb::callable>(PyCFunction_New(&definition, address.ptr()));
  });
}
