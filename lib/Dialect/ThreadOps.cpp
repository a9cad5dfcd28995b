#include "Rules.h"

using namespace mlir;
using namespace mlir::nv;

LogicalResult SetMaxRegistersOp::verify() {
  return verifyBudget(*this, int32_t(getCount()));
}
