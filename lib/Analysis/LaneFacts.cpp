#include "mlir-nvgpu/Analysis/LaneFacts.h"

#include "mlir-nvgpu/Hardware/Targets.h"
#include "llvm/Support/MathExtras.h"

#include <algorithm>

using namespace mlir::nv;
using std::max, std::min;

LaneFacts LaneFacts::ofConstant(int64_t value) {
  return {1, int64_t(llvm::MinAlign(value, kUnbounded)), kUnbounded};
}

bool LaneFacts::isUniform() const { return constancy >= kMaxBlockThreads; }

int64_t LaneFacts::getDivisor(int64_t period) const {
  return period >= contiguity ? divisibility : min(divisibility, period);
}

LaneFacts LaneFacts::within(int64_t threads) const {
  return {min(contiguity, threads), getDivisor(threads),
          min(constancy, threads)};
}

static LaneFacts combine(LaneFacts a, LaneFacts b, int64_t contiguity) {
  return {contiguity, min(a.getDivisor(contiguity), b.getDivisor(contiguity)),
          min(a.constancy, b.constancy)};
}

LaneFacts LaneFacts::join(LaneFacts other) const {
  return combine(*this, other, min(contiguity, other.contiguity));
}

LaneFacts LaneFacts::plus(LaneFacts other) const {
  return combine(
      *this, other,
      max(min(contiguity, other.constancy), min(constancy, other.contiguity)));
}

LaneFacts LaneFacts::minus(LaneFacts other) const {
  return combine(*this, other, min(contiguity, other.constancy));
}

LaneFacts LaneFacts::times(LaneFacts other) const {
  return {1, min(getDivisor() * other.getDivisor(), kUnbounded),
          min(constancy, other.constancy)};
}

/// The length of the runs that no multiple of `divisor` cuts.
static int64_t getUncutRun(LaneFacts facts, int64_t divisor) {
  return min({facts.contiguity, facts.divisibility, divisor});
}

LaneFacts LaneFacts::over(int64_t divisor) const {
  if (divisor == 1)
    return *this;
  return {1,
          llvm::isPowerOf2_64(divisor) ? max<int64_t>(getDivisor() / divisor, 1)
                                       : 1,
          max(constancy, getUncutRun(*this, ofConstant(divisor).divisibility))};
}

LaneFacts LaneFacts::modulo(int64_t divisor) const {
  int64_t factor = ofConstant(divisor).divisibility,
          run = getUncutRun(*this, factor);
  return {run, min(getDivisor(run), factor), constancy};
}

LaneFacts LaneFacts::below(LaneFacts bound) const {
  return {1, 1,
          min(bound.constancy,
              max(constancy, getUncutRun(*this, bound.getDivisor())))};
}

bool LaneFacts::operator==(const LaneFacts &other) const {
  return contiguity == other.contiguity && divisibility == other.divisibility &&
         constancy == other.constancy;
}

void LaneFacts::print(llvm::raw_ostream &stream) const {
  stream << "contiguity " << contiguity << ", divisibility " << divisibility
         << ", constancy "
         << (isUniform() ? "block" : std::to_string(constancy));
}
