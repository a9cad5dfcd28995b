// The emulator's execution core. It runs linked PTX, with no symbols or calls
// left in it, and shares nothing with the compiler.

#ifndef MLIR_NVGPU_EMULATOR_EMULATOR_H
#define MLIR_NVGPU_EMULATOR_EMULATOR_H

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace emulator {

/// Where the other state spaces appear among generic addresses, which are
/// otherwise the host's.
constexpr uint64_t kWindowSize = uint64_t(1) << 32;
constexpr uint64_t kSharedWindow = uint64_t(0x7e) << 56;
constexpr uint64_t kLocalWindow = kSharedWindow + kWindowSize;
constexpr uint64_t kParamWindow = kLocalWindow + kWindowSize;

struct Term {
  enum Kind { Register, Negated, Integer, Float32, Float64, Sink } kind;
  /// A register's number, or a constant's bits.
  uint64_t value;
};

/// A scalar has one term and a vector several. An address has a base and an
/// offset, then any tensor coordinates.
using SourceOperand = std::vector<Term>;

struct SourceInstruction {
  std::string opcode;
  std::optional<Term> guard;
  std::vector<SourceOperand> operands;
};

struct SourceCode {
  std::vector<int> registerBits;
  /// The registers that stand for `%tid.x` and the like.
  std::vector<std::pair<size_t, std::string>> specials;
  std::vector<SourceInstruction> instructions;
  uint32_t localBytes;
};

struct DecodeError {
  size_t instruction;
  std::string message;
};

struct Code;
/// Throws a `DecodeError`.
std::shared_ptr<const Code> decode(const SourceCode &source);

using Dim3 = std::array<uint32_t, 3>;

struct Allocation {
  uint64_t address, size;
  bool isWritable;
};

struct Launch {
  Dim3 grid, block, cluster;
  /// The valid shared offsets.
  uint32_t sharedStart, sharedEnd;
  uint32_t dynamicSharedBytes;
  /// What `setmaxnreg` starts from, or 0 if unknown.
  uint32_t registersPerThread;
  int sm;
  std::string parameters;
  std::vector<Allocation> allocations;
  bool check, exact, profile;
  /// Whether the launch before it may still run, until `griddepcontrol.wait`.
  bool startsEarly;
};

/// A rule that the kernel broke. The message names an instruction as `{at:N}`,
/// a shared offset as `{shared:N}` and an mbarrier as `{barrier:N}`.
struct Finding {
  std::string kind;
  int64_t instruction;
  Dim3 block;
  std::optional<Dim3> thread;
  std::string message;
  /// In the array that is at fault, by where it starts or by being read-only.
  uint64_t blamedAddress = 0;
};

struct Counters {
  enum {
    Executions,
    BytesMoved,
    SharedPasses,
    IdealSharedPasses,
    GlobalBytes,
    GlobalSectors,
    TensorCoreInstructions,
    Count
  };
  std::array<uint64_t, Count> values{};
};

struct Outcome {
  std::optional<Finding> finding;
  std::string output;
  /// One for each instruction, if the launch was profiled.
  std::vector<Counters> counters;
};

/// Runs on all cores. `shouldStop` is asked now and then, on this thread.
Outcome run(const Code &code, const Launch &launch,
            const std::function<bool()> &shouldStop);

/// The driver's arguments, in its order and encoding.
std::string encodeTensorMap(int dataType, uint64_t address,
                            std::span<const uint64_t> sizes,
                            std::span<const uint64_t> strides,
                            std::span<const uint64_t> box,
                            std::span<const uint64_t> steps, int interleave,
                            int swizzle, int fill);

} // namespace emulator

#endif
