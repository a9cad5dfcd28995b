// The rules of the WMMA ops that their verifiers leave out.

#include "Fragments.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::nv;

static bool hasFragment(const WmmaInstruction &row, FragmentType type,
                        bool isBf16) {
  return row.getShape(getRole(type)) == getShape(type) &&
         row.takes(getRole(type), getFragmentScalar(type, isBf16));
}

const WmmaInstruction *nv::findInstruction(StringRef chip, FragmentType type) {
  for (const WmmaInstruction *row : getWmmaInstructions(chip))
    if (hasFragment(*row, type, /*isBf16=*/false))
      return row;
  return nullptr;
}

const WmmaInstruction *nv::findInstruction(StringRef chip, ComputeOp op) {
  for (const WmmaInstruction *row : getWmmaInstructions(chip))
    if (llvm::all_of(op->getOperands(), [&](Value fragment) {
          return hasFragment(*row, getFragmentType(fragment),
                             op->hasAttr(kBf16Attribute));
        }))
      return row;
  return nullptr;
}

static LogicalResult listInstructions(InFlightDiagnostic error,
                                      StringRef chip) {
  error.attachNote() << describeWmmaInstructions(chip);
  error.attachNote()
      << "A is MxK, B is KxN and C is MxN; convert-vector-to-gpu "
         "cuts or pads a vector.contract of any shape to these";
  return error;
}

static LogicalResult checkCompute(ComputeOp op, StringRef chip) {
  if (findInstruction(chip, op))
    return success();
  auto name = [&](Value fragment) {
    return getPtxName(getFragmentScalar(getFragmentType(fragment),
                                        op->hasAttr(kBf16Attribute)));
  };
  Shape a = getShape(getFragmentType(op.getOpA()));
  return listInstructions(
      op.emitOpError() << "multiplies " << name(op.getOpA()) << " by "
                       << name(op.getOpB()) << " into " << name(op.getOpC())
                       << " at " << a.row() << "x"
                       << getShape(getFragmentType(op.getOpB())).column() << "x"
                       << a.column() << ", which " << chip << " cannot do",
      chip);
}

static LogicalResult checkElementwise(gpu::SubgroupMmaElementwiseOp op,
                                      StringRef chip) {
  using Kind = gpu::MMAElementwiseOp;
  Kind kind = op.getOpType();
  StringRef name = stringifyEnum(kind);
  size_t count = name.starts_with("negate") || kind == Kind::EXTF ? 1 : 2;
  if (op.getArgs().size() != count)
    return op.emitOpError() << name << " takes " << count
                            << (count == 1 ? " matrix" : " matrices")
                            << ", but has " << op.getArgs().size();
  FragmentType from = getFragmentType(op.getArgs()[0]), to = op.getType();
  if (name.ends_with("f") != isa<FloatType>(from.getElementType()))
    return op.emitOpError()
           << name << " works on "
           << (name.ends_with("f") ? "floats" : "integers")
           << ", but the matrix holds " << from.getElementType();
  if (kind != Kind::EXTF)
    return from == to ? success()
                      : op.emitOpError() << name << " gives its operands' type "
                                         << from << ", and not " << to;
  if (getRole(from) != MmaOperand::C || getRole(to) != MmaOperand::C ||
      getShape(from) != getShape(to) || !from.getElementType().isF16() ||
      !to.getElementType().isF32())
    return op.emitOpError()
           << "extf takes an f16 \"COp\" matrix to an f32 one of its shape, as "
              "no other two share a layout; f16 inputs need no extf to "
              "accumulate in f32";
  if (!hasOneAccumulatorLayout(chip))
    return op.emitOpError()
           << "extf cannot run on " << chip
           << ", whose f16 and f32 accumulators have different layouts; "
              "accumulate in f32, or store the matrix and extend it there";
  return success();
}

static LogicalResult checkThreadLocal(Operation *op, Value matrix,
                                      ValueRange indices) {
  FragmentType type = getFragmentType(matrix);
  if (getRole(type) != MmaOperand::C)
    return op->emitOpError()
           << "needs a \"COp\" matrix, as lanes may hold copies of the "
              "elements of an \""
           << type.getOperand() << "\"";
  int64_t count = getShape(type).getNumElements() / kWarpSize;
  int64_t index =
      indices.size() == 1 ? getConstantIntValue(indices[0]).value_or(0) : -1;
  if (index < 0 || index >= count)
    return op->emitOpError() << "takes one index, below the " << count
                             << " elements that a lane holds";
  return success();
}

LogicalResult nv::checkWmmaOp(Operation *op, StringRef chip) {
  if (auto compute = dyn_cast<ComputeOp>(op))
    return checkCompute(compute, chip);
  for (Type any : llvm::concat<Type>(llvm::to_vector(op->getOperandTypes()),
                                     llvm::to_vector(op->getResultTypes())))
    if (auto type = dyn_cast<FragmentType>(any);
        type && !findInstruction(chip, type))
      return listInstructions(op->emitOpError()
                                  << "uses " << type << ", but " << chip
                                  << " has no such fragment",
                              chip);
  if (std::optional<FragmentAccess> access = FragmentAccess::get(op))
    return checkAccess(*access, chip);
  if (auto elementwise = dyn_cast<gpu::SubgroupMmaElementwiseOp>(op)) {
    if (failed(checkElementwise(elementwise, chip)))
      return failure();
    Type element = getFragmentType(op->getOperand(0)).getElementType();
    if (op->hasAttr(kBf16Attribute) && !element.isF16())
      return op->emitOpError()
             << "has " << kBf16Attribute << ", which is for f16 fragments, on "
             << element;
  }
  if (auto extract = dyn_cast<gpu::SubgroupMmaExtractThreadLocalOp>(op))
    return checkThreadLocal(op, extract.getMatrix(), extract.getIndices());
  if (auto insert = dyn_cast<gpu::SubgroupMmaInsertThreadLocalOp>(op)) {
    if (insert.getType() != insert.getMatrix().getType())
      return op->emitOpError("gives the type of its matrix");
    return checkThreadLocal(op, insert.getMatrix(), insert.getIndices());
  }
  return success();
}

LogicalResult nv::checkRdna3(Location loc, StringRef chip) {
  if (isRdna3(chip))
    return success();
  InFlightDiagnostic error = emitError(loc);
  error << "the chip is '" << chip << "', but this lowering is for RDNA3: ";
  llvm::interleaveComma(getRdna3Chips(), error);
  error.attachNote() << "other AMD chips hold matrices in other registers; "
                        "write amdgpu.wmma or amdgpu.mfma for them";
  return error;
}
