// Keeps what a user has registered with the bindings away from our own Python.
//
// The bindings pass each value, type, attribute and op through tables of
// casters and op classes, which belong to the whole process. The linker sends
// their lookups here. A thread that is *isolated* gets the classes that the
// extension modules themselves define, and imports no dialect's Python module.

#include "Bindings.h"
#include "mlir/Bindings/Python/Globals.h"
#include "mlir/Bindings/Python/IRCore.h"

namespace nb = nanobind;
using namespace mlir::python::MLIR_BINDINGS_PYTHON_DOMAIN;

namespace {
struct Casters {
  llvm::DenseMap<MlirTypeID, nb::callable> ofTypes;
  nb::callable ofValues;
};

/// A value that has its own operators, since users also assign to `ir.Value`'s.
template <typename Base>
struct Plain : Base {
  explicit Plain(PyValue &value) : Base(value) {}

  static void bind(nb::module_ &module, const char *name) {
    auto isSame = [](PyValue &self, nb::handle other) {
      return nb::isinstance<PyValue>(other) &&
             mlirValueEqual(self, nb::cast<PyValue &>(other));
    };
    nb::class_<Plain, Base>(module, name)
        .def("__eq__", isSame, nb::arg().none())
        .def(
            "__ne__",
            [isSame](PyValue &self, nb::handle other) {
              return !isSame(self, other);
            },
            nb::arg().none())
        .def("__hash__",
             [](PyValue &self) -> size_t {
               return llvm::hash_value(self.get().ptr);
             })
        .def("__bool__", [](PyValue &) { return true; });
  }
};
} // namespace

/// Null unless this thread is isolated.
static thread_local const Casters *ownCasters;

/// Declares `name`, which gets the calls of a method of `PyGlobals`, and
/// `name##Upstream`.
#define WRAP(Signature, name, method)                                          \
  Signature name asm("__wrap__ZN4mlir6python10mlir_nvgpu9PyGlobals" method),   \
      name##Upstream asm(                                                      \
          "__real__ZN4mlir6python10mlir_nvgpu9PyGlobals" method)

using FindCaster = std::optional<nb::callable>(PyGlobals *, MlirTypeID,
                                               MlirDialect);
using FindClass = std::optional<nb::object>(PyGlobals *, llvm::StringRef);

WRAP(FindCaster, findTypeCaster,
     "16lookupTypeCasterE10MlirTypeID11MlirDialect");
std::optional<nb::callable> findTypeCaster(PyGlobals *globals, MlirTypeID id,
                                           MlirDialect dialect) {
  if (!ownCasters)
    return findTypeCasterUpstream(globals, id, dialect);
  nb::callable caster = ownCasters->ofTypes.lookup(id);
  return caster.is_valid() ? std::optional(caster) : std::nullopt;
}

WRAP(FindCaster, findValueCaster,
     "17lookupValueCasterE10MlirTypeID11MlirDialect");
std::optional<nb::callable> findValueCaster(PyGlobals *globals, MlirTypeID id,
                                            MlirDialect dialect) {
  return ownCasters ? ownCasters->ofValues
                    : findValueCasterUpstream(globals, id, dialect);
}

WRAP(FindClass, findOpClass, "20lookupOperationClassEN4llvm9StringRefE");
std::optional<nb::object> findOpClass(PyGlobals *globals,
                                      llvm::StringRef name) {
  return ownCasters ? std::nullopt : findOpClassUpstream(globals, name);
}

void bindIsolation(nb::module_ &module) {
  Plain<PyOpResult>::bind(module, "PlainResult");
  Plain<PyBlockArgument>::bind(module, "PlainArgument");
  nb::object makePlain = nb::cpp_function([](PyValue &value) {
    return mlirValueIsAOpResult(value)
               ? nb::cast(Plain<PyOpResult>(value))
               : nb::cast(Plain<PyBlockArgument>(value));
  });
  // The bindings import this module as they start, before any user can
  // register.
  Casters casters{PyGlobals::get().typeCasterMap,
                  nb::borrow<nb::callable>(makePlain)};
  module.def(
      "set_isolated",
      [casters](bool isIsolated) {
        return std::exchange(ownCasters, isIsolated ? &casters : nullptr) !=
               nullptr;
      },
      "Sets whether this thread is isolated, and tells whether it was.");
}
