#include "Arguments.h"

#include "llvm/ADT/bit.h"

using namespace launch;

namespace {
/// The fields of `ArrayReader`, and of what its `locate` gives.
enum { Locate, State };
enum { Address, Sizes, Strides, Gpu };

class Reading {
public:
  explicit Reading(Arguments &arguments) : arguments(arguments) {}

  bool add(nb::handle readers, nb::handle value) {
    parts.push_back(nb::borrow(value.type()));
    if (value.is_none())
      return true;
    auto reader = nb::borrow(PyDict_GetItem(readers.ptr(), value.type().ptr()));
    if (!reader.is_valid())
      return false;
    if (PyTuple_Check(reader.ptr()))
      return addArray(getItems(reader), value);
    addNumber(PyFloat_Check(value.ptr()) || PyLong_Check(value.ptr())
                  ? nb::borrow(value)
                  : apply(reader, value));
    return true;
  }

  llvm::SmallVector<nb::object, 48> parts;

private:
  void addNumber(nb::object number) {
    if (PyFloat_Check(number.ptr()))
      return arguments.varying.push_back(
          llvm::bit_cast<Word>(PyFloat_AS_DOUBLE(number.ptr())));
    int overflow;
    Word word = PyLong_AsLongLongAndOverflow(number.ptr(), &overflow);
    // The upper half of uint64 has the words of negative numbers.
    if (overflow) {
      word = PyLong_AsUnsignedLongLong(number.ptr());
      parts.push_back(nb::ellipsis());
    }
    if (word == -1 && PyErr_Occurred())
      throw nb::python_error();
    arguments.varying.push_back(word);
  }

  bool addArray(llvm::ArrayRef<PyObject *> reader, nb::handle array) {
    nb::object place = apply(reader[Locate], array);
    if (place.is_none())
      return false;
    llvm::ArrayRef fields = getItems(place);
    arguments.varying.push_back(toWord(fields[Address]));
    size_t before = arguments.layout.size();
    for (int field : {Sizes, Strides})
      for (nb::handle number : getItems(fields[field]))
        arguments.layout.push_back(toWord(number));
    parts.push_back(toInteger(arguments.layout.size() - before));
    for (nb::handle field : fields.drop_front(Gpu))
      parts.push_back(nb::borrow(field));
    // A library is asked once, as a call on two GPUs is never recorded.
    if (reader[State] == Py_None || reader[State] == lastState)
      return true;
    lastState = reader[State];
    parts.push_back(apply(lastState, fields[Gpu]));
    return !parts.back().is_none();
  }

  Arguments &arguments;
  PyObject *lastState = nullptr;
};
} // namespace

bool Arguments::read(nb::handle readers, nb::handle values,
                     nb::handle settings) {
  this->values = values;
  Reading reading(*this);
  reading.parts.push_back(nb::borrow(settings));
  try {
    for (nb::handle value : getItems(values))
      if (!reading.add(readers, value))
        return false;
  } catch (nb::python_error &error) {
    if (!error.matches(PyExc_Exception))
      throw;
    return false;
  }
  key = makeTuple(reading.parts.size(), [&](size_t index) {
    return std::move(reading.parts[index]);
  });
  return true;
}
