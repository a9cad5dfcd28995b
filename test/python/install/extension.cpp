// An extension of someone else's, which knows only the wheel's headers.

#include "mlir-nvgpu-c/Interop.h"

#include "mlir-c/BuiltinTypes.h"
#include "mlir-nvgpu-c/Types.h"

#include <pybind11/pybind11.h>

namespace py = pybind11;

static MlirOperation fromPython(py::handle operation) {
  MlirOperation handle = mlirPythonCapsuleToOperation(
      operation.attr(MLIR_PYTHON_CAPI_PTR_ATTR).ptr());
  if (mlirOperationIsNull(handle))
    throw py::error_already_set();
  return handle;
}

static py::object toPython(const char *className, PyObject *capsule) {
  return py::module_::import("mlir_nvgpu.ir")
      .attr(className)
      .attr(MLIR_PYTHON_CAPI_FACTORY_ATTR)(
          py::reinterpret_steal<py::object>(capsule));
}

/// The shared tile that each tensor map made under `root` moves.
static py::list tensorMapTiles(py::handle root) {
  py::list tiles;
  auto visit = [](MlirOperation op, void *list) {
    for (intptr_t i = 0; i < mlirOperationGetNumResults(op); ++i) {
      MlirType type = mlirValueGetType(mlirOperationGetResult(op, i));
      if (nvgpuIsATensorMapDescriptor(type))
        static_cast<py::list *>(list)->append(
            toPython("Type", mlirPythonTypeToCapsule(
                                 nvgpuTensorMapDescriptorFields(type).tensor)));
    }
    return MlirWalkResultAdvance;
  };
  mlirOperationWalk(fromPython(root), visit, &tiles, MlirWalkPreOrder);
  return tiles;
}

/// A copy of `module`, after the passes of `pipeline`.
static py::object afterPasses(py::handle module, const std::string &pipeline) {
  MlirOperation copy = mlirOperationClone(fromPython(module));
  py::object result = toPython(
      "Module", mlirPythonModuleToCapsule(mlirModuleFromOperation(copy)));
  MlirPassManager passes = mlirPassManagerCreate(mlirOperationGetContext(copy));
  bool hasRun =
      mlirLogicalResultIsSuccess(mlirOpPassManagerAddPipeline(
          mlirPassManagerGetAsOpPassManager(passes),
          {pipeline.data(), pipeline.size()}, [](MlirStringRef, void *) {},
          nullptr)) &&
      mlirLogicalResultIsSuccess(mlirPassManagerRunOnOp(passes, copy));
  mlirPassManagerDestroy(passes);
  if (!hasRun)
    throw py::value_error(pipeline + " failed");
  return result;
}

PYBIND11_MODULE(extension, module) {
  module.def("tensor_map_tiles", tensorMapTiles);
  module.def("after_passes", afterPasses);
}
