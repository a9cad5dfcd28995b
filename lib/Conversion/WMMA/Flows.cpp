#include "Flows.h"

using namespace mlir;
using namespace mlir::nv;

FragmentFlows::FragmentFlows(ModuleOp module) {
  module.walk([&](Operation *op) { follow(op); });
}

void FragmentFlows::join(ValueRange from, ValueRange to) {
  for (auto [source, target] : llvm::zip(from, to))
    if (isa<FragmentType>(source.getType()) &&
        isa<FragmentType>(target.getType()))
      groups.unionSets(source, target);
}

void FragmentFlows::follow(Operation *op) {
  if (auto compute = dyn_cast<ComputeOp>(op)) {
    join(compute.getOpC(), compute.getRes());
  } else if (auto regions = dyn_cast<RegionBranchOpInterface>(op)) {
    RegionBranchSuccessorMapping mapping;
    regions.getSuccessorOperandInputMapping(mapping);
    for (auto &[operand, inputs] : mapping)
      for (Value input : inputs)
        join(operand->get(), input);
  } else if (auto branch = dyn_cast<BranchOpInterface>(op)) {
    for (OpOperand &operand : op->getOpOperands())
      if (auto input =
              branch.getSuccessorBlockArgument(operand.getOperandNumber()))
        join(operand.get(), *input);
  } else if (auto call = dyn_cast<CallOpInterface>(op)) {
    auto callee = dyn_cast_or_null<FunctionOpInterface>(
        call.resolveCallableInTable(&symbols));
    if (!callee || callee.isExternal())
      return;
    join(call.getArgOperands(), callee.getArguments());
    for (Block &block : callee.getFunctionBody())
      if (block.back().hasTrait<OpTrait::ReturnLike>())
        join(block.back().getOperands(), op->getResults());
  } else {
    for (Value operand : op->getOperands())
      for (Value result : op->getResults())
        join(operand, result);
  }
}
