#include "mlir-nvgpu/Hardware/Wmma.h"

#include "llvm/Support/raw_ostream.h"

using namespace mlir::nv;
using S = Scalar;
using F = Feature;

llvm::ArrayRef<llvm::StringLiteral> mlir::nv::getRdna3Chips() {
  static constexpr llvm::StringLiteral chips[] = {
      "gfx1100", "gfx1101", "gfx1102", "gfx1103",
      "gfx1150", "gfx1151", "gfx1152", "gfx1153"};
  return chips;
}

bool mlir::nv::isRdna3(llvm::StringRef chip) {
  return llvm::is_contained(getRdna3Chips(), chip);
}

llvm::SmallVector<const WmmaInstruction *>
mlir::nv::getWmmaInstructions(llvm::StringRef chip) {
  static const MmaTypes f16{{S::F16}, {S::F16, S::F32}},
      bf16{{S::BF16}, {S::F32}}, int8{{S::S8, S::U8}, {S::S32}};
  // clang-format off
  static const WmmaInstruction nvidia[] = {
      {f16,                   16, 16, 16, F::Base},
      {f16,                   32,  8, 16, F::Base},
      {f16,                    8, 32, 16, F::Base},
      {bf16,                  16, 16, 16, F::AmpereMma},
      {bf16,                  32,  8, 16, F::AmpereMma},
      {bf16,                   8, 32, 16, F::AmpereMma},
      {int8,                  16, 16, 16, F::TuringMma},
      {int8,                  32,  8, 16, F::TuringMma},
      {int8,                   8, 32, 16, F::TuringMma},
      {{{S::TF32}, {S::F32}}, 16, 16,  8, F::AmpereMma},
      {{{S::F64}, {S::F64}},   8,  8,  4, F::AmpereMma},
  };
  static const WmmaInstruction rdna3[] = {
      {f16,                            16, 16, 16},
      {{{S::BF16}, {S::BF16, S::F32}}, 16, 16, 16},
      {int8,                           16, 16, 16},
  };
  // clang-format on
  llvm::SmallVector<const WmmaInstruction *> rows;
  if (isRdna3(chip))
    llvm::append_range(rows, llvm::make_pointer_range(rdna3));
  if (const Target *target = findTarget(chip))
    for (const WmmaInstruction &row : nvidia)
      if (target->has(row.feature))
        rows.push_back(&row);
  return rows;
}

std::string mlir::nv::describeWmmaInstructions(llvm::StringRef chip) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  auto list = [&](llvm::ArrayRef<Scalar> scalars) {
    llvm::interleave(
        scalars, stream, [&](Scalar s) { stream << getPtxName(s); }, " or ");
  };
  stream << chip << " has, as MxNxK";
  const WmmaInstruction *last = nullptr;
  for (const WmmaInstruction *row : getWmmaInstructions(chip)) {
    if (last && last->types.inputs == row->types.inputs) {
      stream << ", ";
    } else {
      stream << (last ? "; " : ": ");
      list(row->types.inputs);
      stream << " into ";
      list(row->types.accumulators);
      stream << " at ";
    }
    stream << row->m << 'x' << row->n << 'x' << row->k;
    last = row;
  }
  return text;
}

bool mlir::nv::hasOneAccumulatorLayout(llvm::StringRef chip) {
  const Target *target = findTarget(chip);
  return !target || target->has(F::TuringMma);
}
