// What is known of an integer across the threads of a block.
//
// Number the threads, and cut them into groups of a power of two. With 8
// threads, the values
//
//   16 17 18 19 32 33 34 35   have contiguity 4, divisibility 16, constancy 1
//    8  8  8  8 24 24 24 24   have contiguity 1, divisibility 8,  constancy 4

#ifndef MLIR_NVGPU_ANALYSIS_LANEFACTS_H
#define MLIR_NVGPU_ANALYSIS_LANEFACTS_H

#include "llvm/Support/raw_ostream.h"

namespace mlir::nv {

struct LaneFacts {
  /// Stands for "any power of two".
  static constexpr int64_t kUnbounded = int64_t(1) << 30;

  /// In each group of this many threads, the value counts up by one.
  int64_t contiguity = 1;
  /// This divides the first value of each such group.
  int64_t divisibility = 1;
  /// In each group of this many threads, the value is the same.
  int64_t constancy = 1;

  static LaneFacts ofConstant(int64_t value);
  static LaneFacts uniform() { return {1, 1, kUnbounded}; }

  bool isUniform() const;
  /// What divides the value of every `period`-th thread.
  int64_t getDivisor(int64_t period = 1) const;
  /// The same facts, but about groups of at most `threads`.
  LaneFacts within(int64_t threads) const;

  /// What holds of a value that is either, the same one in all threads.
  LaneFacts join(LaneFacts other) const;
  LaneFacts plus(LaneFacts other) const;
  LaneFacts minus(LaneFacts other) const;
  LaneFacts times(LaneFacts other) const;
  /// Division that rounds down, by a positive constant, and its remainder.
  LaneFacts over(int64_t divisor) const;
  LaneFacts modulo(int64_t divisor) const;
  /// Of `value < bound`.
  LaneFacts below(LaneFacts bound) const;

  bool operator==(const LaneFacts &other) const;
  void print(llvm::raw_ostream &stream) const;
};

} // namespace mlir::nv

#endif
