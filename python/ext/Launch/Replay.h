// Interprets a recorded call: numbered words, and straight-line steps on them.
// launch/replay/assembly.py writes the steps, and explains their three phases.

#ifndef MLIR_NVGPU_PYTHON_EXT_LAUNCH_REPLAY_H
#define MLIR_NVGPU_PYTHON_EXT_LAUNCH_REPLAY_H

#include "Driver.h"
#include "arithmetic.h"

#include <memory>
#include <optional>
#include <vector>

// Each exact one gives up where a Python integer would outgrow a word.
#define NVGPU_REPLAY_STEPS(STEP)                                               \
  STEP(exact_addi)                                                             \
  STEP(exact_subi)                                                             \
  STEP(exact_muli)                                                             \
  STEP(expect_true)                                                            \
  STEP(expect_false)                                                           \
  STEP(expect_answer)                                                          \
  STEP(call_for_word)                                                          \
  STEP(call_for_object)                                                        \
  STEP(take)                                                                   \
  STEP(give)                                                                   \
  STEP(encode)                                                                 \
  STEP(launch)

namespace launch {
#define ENUMERATOR(name, ...) name,
enum class Code : uint8_t {
  NVGPU_V3_OPERATIONS(ENUMERATOR, ENUMERATOR) NVGPU_REPLAY_STEPS(ENUMERATOR)
};
#undef ENUMERATOR

/// It holds only borrowed objects, so it hides no cycle from Python's
/// collector. The `Assembly` that it was made from must outlive it.
class Replay {
public:
  explicit Replay(nb::handle assembly);

  /// What a replay has worked out from one set of sizes and strides.
  struct Prepared {
    struct Encoded {
      llvm::SmallVector<Word, 25> operands;
      Word words[16];
    };
    const Replay &replay;
    std::vector<Word> words;
    std::vector<Encoded> tensorMaps;
    /// Another replay that takes this layout, for arrays that lie otherwise.
    std::shared_ptr<Prepared> next;
  };

  /// Null if the layout would go another way. If that is because a function
  /// gave another answer, `answer` becomes its hash.
  std::shared_ptr<Prepared> prepare(const Arguments &arguments,
                                    std::optional<Py_hash_t> &answer) const;

  /// The call's result. With no object, nothing was queued.
  nb::object run(Prepared &prepared, const Arguments &arguments) const;

  /// The hash of the first answer that `prepare` expects.
  std::optional<Py_hash_t> firstAnswer;

private:
  struct Step {
    Code code;
    uint8_t from, to;
    uint32_t result, a, b;
  };
  /// A word if `index` >= 0, the object `~index`, or with none a tuple.
  struct Operand {
    explicit Operand(nb::handle description);
    std::optional<int32_t> index;
    std::vector<Operand> items;
  };
  struct Call {
    nb::handle function, expected;
    Operand operands;
  };
  struct Launch {
    Word function;
    LaunchConfig config;
    std::vector<uint32_t> grid, parameters;
  };
  struct DriverFunction {
    Word address;
    const char *name;
  };
  class Machine;

  std::vector<Word> initialWords;
  size_t keptWords, objectCount;
  std::vector<Step> layoutSteps, checkSteps, queueSteps;
  std::vector<Call> calls;
  std::vector<std::vector<uint32_t>> tensorMaps;
  std::vector<Launch> launches;
  Operand returned;
  Word context, stream;
  DriverFunction getContext, pushContext, popContext, isCapturing, encode,
      replaceAddress, launchKernel;
  nb::handle take, give, onCapture, makeError;
};
} // namespace launch

#endif
