#include "mlir-nvgpu/Hardware/Targets.h"

using namespace mlir::nv;

static constexpr int64_t KiB = 1024;
static constexpr Target kTargets[] = {
    {Sm::Sm70, "sm_70", 96 * KiB, 48 * KiB},
    {Sm::Sm75, "sm_75", 64 * KiB, 48 * KiB},
    {Sm::Sm80, "sm_80", 163 * KiB, 48 * KiB},
    {Sm::Sm86, "sm_86", 99 * KiB, 48 * KiB},
    {Sm::Sm89, "sm_89", 99 * KiB, 48 * KiB},
    {Sm::Sm90, "sm_90", 227 * KiB, 48 * KiB},
    {Sm::Sm90a, "sm_90a", 227 * KiB, 227 * KiB},
};

llvm::ArrayRef<Target> mlir::nv::getTargets() { return kTargets; }

const Target &mlir::nv::getTarget(Sm sm) { return kTargets[int(sm)]; }

const Target *mlir::nv::findTarget(llvm::StringRef name) {
  for (const Target &target : kTargets)
    if (name.equals_insensitive(target.name) ||
        name.equals_insensitive(target.name.substr(strlen("sm_"))))
      return &target;
  return nullptr;
}

llvm::StringRef mlir::nv::getCubinChip(llvm::StringRef chip) {
  // ptxas 13 has no back end for Volta, but takes its PTX for Turing.
  if (chip == getTarget(Sm::Sm70).name)
    return getTarget(Sm::Sm75).name;
  return chip;
}
