// Runs the steps of a launch plan. Arithmetic on integers never enters Python.

#include "Plan.h"

#include "Replay.h"

using namespace launch;

static Word compute(Code code, int from, int to, Word a, Word b) {
  switch (code) {
#define CASE(name, ...)                                                        \
  case Code::name:                                                             \
    return nvgpu_v3_##name(from, to, a, b);
    NVGPU_V3_OPERATIONS(CASE, CASE)
#undef CASE
  default:
    return 0;
  }
}

/// `self` has the arguments of `makeOperation`.
static PyObject *callOperation(PyObject *self, PyObject *const *operands,
                               Py_ssize_t count) {
  enum { Operation, From, To, Otherwise };
  auto get = [&](int field) {
    return PyLong_AsLong(PyTuple_GET_ITEM(self, field));
  };
  Word words[2] = {};
  for (Py_ssize_t index = 0; index < count; ++index) {
    if (index == 2 || !PyLong_Check(operands[index]))
      return PyObject_Vectorcall(PyTuple_GET_ITEM(self, Otherwise), operands,
                                 count, nullptr);
    words[index] = PyLong_AsUnsignedLongLongMask(operands[index]);
  }
  return PyLong_FromLongLong(
      compute(Code(get(Operation)), get(From), get(To), words[0], words[1]));
}

nb::callable launch::makeOperation(uint8_t code, int from, int to,
                                   nb::callable otherwise) {
  static PyMethodDef definition = {
      "operation", reinterpret_cast<PyCFunction>((void *)callOperation),
      METH_FASTCALL, nullptr};
  nb::tuple self = nb::make_tuple(code, from, to, otherwise);
  return nb::borrow<nb::callable>(
      checked(PyCFunction_New(&definition, self.ptr())));
}

void launch::runSteps(nb::tuple steps, nb::list values) {
  llvm::SmallVector<PyObject *, 64> operands;
  for (nb::handle step : getItems(steps)) {
    llvm::ArrayRef fields = getItems(step);
    operands.clear();
    for (nb::handle number : fields.drop_front())
      if (!operands.emplace_back(PyList_GetItem(values.ptr(), toWord(number))))
        throw nb::python_error();
    values.append(checked(PyObject_Vectorcall(fields.front(), operands.data(),
                                              operands.size(), nullptr)));
  }
}
