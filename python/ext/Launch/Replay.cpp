#include "Replay.h"

#include "llvm/ADT/STLExtras.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/vector.h>

using namespace launch;

/// The only stream that cannot be captured in a graph.
constexpr Word kLegacyStream = 1;

/// The state of one call. Other threads run while a kernel is launched, so all
/// that the driver reads then is in here.
class Replay::Machine {
public:
  Machine(const Replay &replay, llvm::ArrayRef<Word> initial) : replay(replay) {
    words.resize_for_overwrite(replay.initialWords.size());
    llvm::copy(initial, words.begin());
  }

  /// A fault makes these calls fail too, and is the error worth raising.
  ~Machine() {
    for (Word address : temporaries)
      if (!nb::steal(PyObject_CallFunction(replay.give.ptr(), "L", address)))
        PyErr_Clear();
    if (Word popped; hasPushedContext)
      callDriver(replay.popContext.address, &popped);
  }

  /// False at the first step that finds the call to go another way.
  bool run(const std::vector<Step> &steps) {
    Word *word = words.data();
    for (const Step &step : steps) {
      auto [code, from, to, result, a, b] = step;
      switch (code) {
#define CASE(name, ...)                                                        \
  case Code::name:                                                             \
    word[result] = nvgpu_v3_##name(from, to, word[a], word[b]);                \
    break;
        NVGPU_V3_OPERATIONS(CASE, CASE)
#undef CASE
      case Code::exact_addi:
        if (__builtin_add_overflow(word[a], word[b], &word[result]))
          return false;
        break;
      case Code::exact_subi:
        if (__builtin_sub_overflow(word[a], word[b], &word[result]))
          return false;
        break;
      case Code::exact_muli:
        if (__builtin_mul_overflow(word[a], word[b], &word[result]))
          return false;
        break;
      case Code::expect_true:
        if (!word[a])
          return false;
        break;
      case Code::expect_false:
        if (word[a])
          return false;
        break;
      case Code::expect_answer:
        if (!isExpected(replay.calls[a]))
          return false;
        break;
      case Code::call_for_word:
        word[result] = toWord(call(replay.calls[a]));
        break;
      case Code::call_for_object:
        objects[result] = call(replay.calls[a]);
        break;
      case Code::take:
        word[result] = toWord(apply(replay.take, toInteger(word[a])));
        temporaries.push_back(word[result]);
        break;
      case Code::give:
        llvm::erase(temporaries, word[a]);
        apply(replay.give, toInteger(word[a]));
        break;
      case Code::encode:
        encode(a, &word[result]);
        break;
      case Code::launch:
        launch(replay.launches[a]);
        break;
      }
    }
    return true;
  }

  void enterContext() {
    Word current = 0;
    invoke(replay.getContext, &current);
    if (current != replay.context) {
      invoke(replay.pushContext, replay.context);
      hasPushedContext = true;
    }
    int isCapturing = 0;
    if (replay.stream != kLegacyStream)
      invoke(replay.isCapturing, replay.stream, &isCapturing);
    if (isCapturing)
      replay.onCapture();
  }

  nb::object build(const Operand &operand) {
    if (!operand.index)
      return makeTuple(operand.items.size(), [&](size_t index) {
        return build(operand.items[index]);
      });
    int32_t index = *operand.index;
    return index < 0 ? objects[~index] : toInteger(words[index]);
  }

  llvm::SmallVector<Word, 1024> words;
  llvm::SmallVector<nb::object, 16> objects;
  Prepared *prepared = nullptr;
  nb::object unexpectedAnswer;

private:
  nb::object call(const Call &call) {
    return checked(PyObject_Call(call.function.ptr(),
                                 build(call.operands).ptr(), nullptr));
  }

  bool isExpected(const Call &question) {
    nb::object answer = call(question);
    if (answer.is(question.expected) || answer.equal(question.expected))
      return true;
    unexpectedAnswer = std::move(answer);
    return false;
  }

  void check(const DriverFunction &function, int status) {
    if (!status)
      return;
    nb::object error = replay.makeError(function.name, status);
    PyErr_SetObject(error.type().ptr(), error.ptr());
    throw nb::python_error();
  }

  template <typename... Operands>
  void invoke(const DriverFunction &function, Operands... operands) {
    check(function, callDriver(function.address, operands...));
  }

  /// To move a map that is otherwise known is much cheaper than to encode it.
  void encode(size_t index, Word *result) {
    Prepared::Encoded &known = prepared->tensorMaps[index];
    decltype(known.operands) operands;
    for (uint32_t slot : replay.tensorMaps[index])
      operands.push_back(words[slot]);
    TensorMap map;
    if (!known.operands.empty() &&
        std::equal(&operands[1], operands.end(), &known.operands[1])) {
      llvm::copy(known.words, map.words);
      if (operands[0] != known.operands[0])
        invoke(replay.replaceAddress, &map, operands[0]);
    } else {
      check(replay.encode,
            encodeTensorMap(replay.encode.address, operands, map));
      known.operands = operands;
      llvm::copy(map.words, known.words);
    }
    llvm::copy(map.words, result);
  }

  void launch(const Launch &launch) {
    LaunchConfig config = launch.config;
    for (auto [size, slot] : llvm::zip(config.sizes, launch.grid))
      size = words[slot];
    // The host is little-endian, so a narrow parameter starts its word.
    llvm::SmallVector<Word *, 64> parameters;
    for (uint32_t slot : launch.parameters)
      parameters.push_back(&words[slot]);
    int status;
    {
      nb::gil_scoped_release release; // The driver waits if its queue is full.
      status = callDriver(replay.launchKernel.address, &config, launch.function,
                          parameters.empty() ? nullptr : parameters.data(), 0);
    }
    check(replay.launchKernel, status);
  }

  const Replay &replay;
  llvm::SmallVector<Word> temporaries;
  bool hasPushedContext = false;
};

Replay::Operand::Operand(nb::handle description) {
  if (PyLong_Check(description.ptr()))
    index = toWord(description);
  else
    for (nb::handle item : getItems(description))
      items.emplace_back(item);
}

Replay::Replay(nb::handle assembly) : returned(assembly.attr("returned")) {
  using Slots = std::vector<uint32_t>;
  auto readSteps = [&](const char *phase) {
    std::vector<Step> steps;
    for (nb::handle step : assembly.attr(phase)) {
      auto [code, from, to, result, a, b] =
          nb::cast<std::array<uint32_t, 6>>(step);
      steps.push_back({Code(code), uint8_t(from), uint8_t(to), result, a, b});
    }
    return steps;
  };
  layoutSteps = readSteps("layout_steps");
  checkSteps = readSteps("check_steps");
  queueSteps = readSteps("queue_steps");
  initialWords = nb::cast<std::vector<Word>>(assembly.attr("words"));
  keptWords = toWord(assembly.attr("kept_words"));
  objectCount = toWord(assembly.attr("object_count"));
  tensorMaps = nb::cast<std::vector<Slots>>(assembly.attr("tensor_maps"));
  for (nb::handle call : assembly.attr("calls")) {
    llvm::ArrayRef fields = getItems(call);
    calls.push_back({fields[0], fields[1], Operand(fields[2])});
  }
  for (nb::handle launch : assembly.attr("launches")) {
    llvm::ArrayRef fields = getItems(launch);
    launches.push_back({toWord(fields[0]),
                        *reinterpret_cast<LaunchConfig *>(toWord(fields[1])),
                        nb::cast<Slots>(nb::handle(fields[2])),
                        nb::cast<Slots>(nb::handle(fields[3]))});
  }
  auto asking = llvm::find_if(
      layoutSteps, [](Step step) { return step.code == Code::expect_answer; });
  if (asking != layoutSteps.end())
    firstAnswer = nb::hash(calls[asking->a].expected);

  nb::object target = assembly.attr("target");
  auto find = [&](const char *name) {
    return DriverFunction{toWord(target.attr("entry_point")(name)), name};
  };
  getContext = find("cuCtxGetCurrent");
  pushContext = find("cuCtxPushCurrent");
  popContext = find("cuCtxPopCurrent");
  isCapturing = find("cuStreamIsCapturing");
  encode = find("cuTensorMapEncodeTiled");
  replaceAddress = find("cuTensorMapReplaceAddress");
  launchKernel = find("cuLaunchKernelEx");
  context = toWord(target.attr("context"));
  stream = toWord(target.attr("stream"));
  take = target.attr("take");
  give = target.attr("give");
  onCapture = assembly.attr("on_capture");
  makeError = target.attr("failure");
}

std::shared_ptr<Replay::Prepared>
Replay::prepare(const Arguments &arguments,
                std::optional<Py_hash_t> &answer) const {
  Machine machine(*this, initialWords);
  Word *words = machine.words.data();
  llvm::copy(arguments.layout, words + arguments.varying.size());
  if (!machine.run(layoutSteps)) {
    if (machine.unexpectedAnswer.is_valid())
      answer = nb::hash(machine.unexpectedAnswer);
    return nullptr;
  }
  auto prepared = std::make_shared<Prepared>(
      Prepared{*this,
               {words, words + keptWords},
               std::vector<Prepared::Encoded>(tensorMaps.size()),
               nullptr});
  return prepared;
}

nb::object Replay::run(Prepared &prepared, const Arguments &arguments) const {
  Machine machine(*this, prepared.words);
  machine.prepared = &prepared;
  llvm::copy(arguments.varying, machine.words.begin());
  machine.objects.push_back(nb::none());
  for (nb::handle value : getItems(arguments.values))
    machine.objects.push_back(nb::borrow(value));
  machine.objects.resize(objectCount);
  if (!machine.run(checkSteps))
    return {};
  machine.enterContext();
  machine.run(queueSteps);
  return machine.build(returned);
}
