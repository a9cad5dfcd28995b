#include "Rules.h"

using namespace mlir;
using namespace mlir::nv;

LogicalResult SetMaxRegistersOp::verify() {
  int32_t count = getCount();
  if (count < 24 || count > 256 || count % 8)
    return emitOpError() << "the budget is " << count
                         << ", but must be a multiple of 8 from 24 to 256";
  return success();
}
