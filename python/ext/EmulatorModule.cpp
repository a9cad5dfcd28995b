// The `_emulator` module: the execution core, for the PTX reader in Python.

#include "mlir-nvgpu/Emulator/Emulator.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

namespace nb = nanobind;
using namespace nb::literals;
using namespace emulator;

namespace {
struct DecodedCode {
  std::shared_ptr<const Code> code;
};

using TermTuple = std::pair<int, uint64_t>;
using InstructionTuple = std::tuple<std::string, std::optional<TermTuple>,
                                    std::vector<std::vector<TermTuple>>>;
using Numbers = std::vector<uint64_t>;
} // namespace

static Term toTerm(TermTuple term) {
  if (term.first < Term::Register || term.first > Term::Sink)
    throw nb::value_error("unknown kind of term");
  return {Term::Kind(term.first), term.second};
}

static void createCode(DecodedCode *self, std::vector<int> registerBits,
                       decltype(SourceCode::specials) specials,
                       std::vector<InstructionTuple> instructions,
                       uint32_t localBytes) {
  SourceCode source{
      std::move(registerBits), std::move(specials), {}, localBytes};
  for (auto &[opcode, guard, operands] : instructions) {
    SourceInstruction &instruction =
        source.instructions.emplace_back(std::move(opcode));
    if (guard)
      instruction.guard = toTerm(*guard);
    for (const auto &terms : operands)
      std::ranges::transform(
          terms, std::back_inserter(instruction.operands.emplace_back()),
          toTerm);
  }
  new (self) DecodedCode{decode(source)};
}

static nb::object toPython(Dim3 size) {
  return nb::make_tuple(size[0], size[1], size[2]);
}

static nb::object toPython(const Finding &finding) {
  // An assertion's message is whatever bytes the kernel gave.
  nb::object message = nb::bytes(finding.message.data(), finding.message.size())
                           .attr("decode")("errors"_a = "replace");
  return nb::make_tuple(finding.kind, finding.instruction,
                        toPython(finding.block),
                        finding.thread ? toPython(*finding.thread) : nb::none(),
                        message, finding.blamedAddress);
}

static nb::tuple launchKernel(
    const DecodedCode &decoded, Dim3 grid, Dim3 block, Dim3 cluster,
    uint32_t sharedStart, uint32_t dynamicSharedBytes, uint32_t sharedEnd,
    uint32_t registersPerThread, nb::bytes parameters,
    const std::vector<std::tuple<uint64_t, uint64_t, bool>> &allocations,
    bool check, bool exact, bool profile, bool startsEarly, int sm) {
  Launch launch{grid,
                block,
                cluster,
                sharedStart,
                sharedEnd,
                dynamicSharedBytes,
                registersPerThread,
                sm,
                {parameters.c_str(), parameters.size()},
                {},
                check,
                exact,
                profile,
                startsEarly};
  for (auto [address, size, isWritable] : allocations)
    launch.allocations.push_back({address, size, isWritable});

  std::optional<nb::python_error> interruption;
  Outcome outcome;
  {
    nb::gil_scoped_release release;
    outcome = run(*decoded.code, launch, [&] {
      nb::gil_scoped_acquire acquire;
      if (!interruption && PyErr_CheckSignals())
        interruption.emplace();
      return interruption.has_value();
    });
  }
  if (interruption)
    throw std::move(*interruption);

  nb::list counters;
  for (const Counters &row : outcome.counters)
    counters.append(nb::tuple(nb::cast(row.values)));
  return nb::make_tuple(outcome.finding ? toPython(*outcome.finding)
                                        : nb::none(),
                        nb::bytes(outcome.output.data(), outcome.output.size()),
                        profile ? nb::object(counters) : nb::none());
}

NB_MODULE(_emulator, module) {
  module.attr("SHARED_WINDOW") = kSharedWindow;
  module.attr("LOCAL_WINDOW") = kLocalWindow;
  module.attr("PARAM_WINDOW") = kParamWindow;

  PyObject *decodeError =
      PyErr_NewException("_emulator.DecodeError", PyExc_ValueError, nullptr);
  module.attr("DecodeError") = nb::handle(decodeError);
  nb::register_exception_translator(
      [](const std::exception_ptr &thrown, void *type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const DecodeError &error) {
          PyErr_SetObject(
              static_cast<PyObject *>(type),
              nb::make_tuple(error.instruction, error.message).ptr());
        }
      },
      decodeError);

  nb::class_<DecodedCode>(module, "Code")
      .def("__init__", createCode, "register_bits"_a, "specials"_a,
           "instructions"_a, "local_bytes"_a);
  module.def("launch", launchKernel, "code"_a, nb::kw_only(), "grid"_a,
             "block"_a, "cluster"_a, "shared_start"_a, "dynamic_shared_bytes"_a,
             "shared_end"_a, "registers_per_thread"_a, "params"_a,
             "allocations"_a, "check"_a, "exact"_a, "profile"_a,
             "starts_early"_a, "sm"_a = 90);
  module.def(
      "encode_tensor_map",
      [](int dataType, uint64_t address, const Numbers &sizes,
         const Numbers &strides, const Numbers &box, const Numbers &steps,
         int interleave, int swizzle, int fill) {
        std::string map =
            encodeTensorMap(dataType, address, sizes, strides, box, steps,
                            interleave, swizzle, fill);
        return nb::bytes(map.data(), map.size());
      },
      "data_type"_a, "address"_a, "dims"_a, "strides"_a, "box"_a,
      "element_strides"_a, "interleave"_a, "swizzle"_a, "oob"_a);
}
