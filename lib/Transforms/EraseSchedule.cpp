// Leaves only the payload of a module that carries its own transform script.

#include "mlir-nvgpu/Passes.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::nv {
#define GEN_PASS_DEF_ERASESCHEDULE
#include "mlir-nvgpu/Passes.h.inc"
} // namespace mlir::nv

using namespace mlir;
using namespace mlir::nv;

static void eraseSchedule(ModuleOp module) {
  module->removeAttr("transform.with_named_sequence");
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(*module.getBody()))) {
    auto nested = dyn_cast<ModuleOp>(op);
    if (nested)
      eraseSchedule(nested);
    if (nested ? nested.getBody()->empty()
               : op.getName().getDialectNamespace() == "transform") {
      op.dropAllUses();
      op.erase();
    }
  }
}

namespace {
struct EraseSchedule : nv::impl::EraseScheduleBase<EraseSchedule> {
  void runOnOperation() override { eraseSchedule(getOperation()); }
};
} // namespace
