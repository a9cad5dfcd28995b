// The `_launch` module: the steps of plans, and the whole of a warm call.

#include "Plan.h"
#include "Replay.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringMap.h"

#include <nanobind/stl/vector.h>

using namespace launch;

namespace {
/// The replays of the calls that have one key.
class Family {
public:
  Family() = default;
  Family(const Family &) = delete;

  void add(nb::handle assembly) {
    auto replay = std::make_unique<Replay>(assembly);
    replays.insert(replays.begin(), std::move(replay));
  }

  /// A replay calls Python, so other threads may change both lists meanwhile.
  nb::object run(const Arguments &arguments) {
    llvm::StringRef layout(
        reinterpret_cast<const char *>(arguments.layout.data()),
        arguments.layout.size_in_bytes());
    std::shared_ptr<Replay::Prepared> known = layouts.lookup(layout);
    for (Replay::Prepared *each = known.get(); each; each = each->next.get())
      if (nb::object result = each->replay.run(*each, arguments))
        return result;
    return search(arguments, layout, std::move(known));
  }

private:
  static constexpr size_t kKeptLayouts = 1024;

  nb::object search(const Arguments &arguments, llvm::StringRef layout,
                    std::shared_ptr<Replay::Prepared> known) {
    llvm::SmallVector<const Replay *, 256> order;
    for (const auto &replay : replays)
      order.push_back(replay.get());
    for (Replay::Prepared *each = known.get(); each; each = each->next.get())
      llvm::erase(order, &each->replay);
    bool isSorted = false;
    for (auto at = order.begin(); at != order.end(); ++at) {
      const Replay *replay = *at;
      std::optional<Py_hash_t> answer;
      std::shared_ptr prepared = replay->prepare(arguments, answer);
      // An op has replays for each of its configurations, and this names one.
      if (answer && !std::exchange(isSorted, true))
        std::partition(at + 1, order.end(), [&](const Replay *other) {
          return other->firstAnswer == answer;
        });
      if (!prepared)
        continue;
      prepared->next = std::exchange(known, prepared);
      if (layouts.size() >= kKeptLayouts)
        layouts.clear();
      layouts[layout] = prepared;
      auto place = llvm::find_if(
          replays, [&](const auto &each) { return each.get() == replay; });
      std::rotate(replays.begin(), place, place + 1);
      if (nb::object result = replay->run(*prepared, arguments))
        return result;
    }
    return {};
  }

  /// The latest to take a new layout is first.
  std::vector<std::unique_ptr<Replay>> replays;
  llvm::StringMap<std::shared_ptr<Replay::Prepared>> layouts;
};
} // namespace

static nb::handle missed;

/// `families` holds tuples that start with a `Family`, and keep alive what its
/// replays borrow.
static nb::object replay(nb::handle readers, nb::handle families,
                         nb::handle values, nb::handle settings) {
  Arguments arguments;
  if (!arguments.read(readers, values, settings))
    return nb::borrow(missed);
  nb::object entry =
      nb::borrow(PyDict_GetItemWithError(families.ptr(), arguments.key.ptr()));
  if (!entry) {
    PyErr_Clear(); // The call in full refuses a setting that cannot be hashed.
    return nb::borrow(missed);
  }
  nb::object result = nb::inst_ptr<Family>(getItems(entry)[0])->run(arguments);
  return result ? std::move(result) : nb::borrow(missed);
}

NB_MODULE(_launch, module) {
  // PyTorch keeps the ops, and so their families, beyond the end of Python.
  nb::set_leak_warnings(false);

  nb::dict operations, steps;
#define OPERATION(name, ...) operations[#name] = int(Code::name);
#define STEP(name) steps[#name] = int(Code::name);
  NVGPU_V3_OPERATIONS(OPERATION, OPERATION)
  NVGPU_REPLAY_STEPS(STEP)
  module.attr("OPERATIONS") = operations;
  module.attr("STEPS") = steps;
  module.def("operation", makeOperation);
  module.def("run_steps", runSteps);

  module.def("encode_tensor_map", [](Word function, std::vector<Word> flat) {
    TensorMap map;
    int status = encodeTensorMap(function, flat, map);
    return nb::make_tuple(status, nb::bytes(&map, sizeof map));
  });

  missed = nb::module_::import_("builtins").attr("object")().release();
  module.attr("MISSED") = missed;
  nb::class_<Family>(module, "Family")
      .def(nb::init<>())
      .def("add", &Family::add);
  module.def("replay", replay, nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none());
  module.def(
      "read_key",
      [](nb::handle readers, nb::handle values, nb::handle settings) {
        Arguments arguments;
        return arguments.read(readers, values, settings) ? arguments.key
                                                         : nb::none();
      },
      nb::arg(), nb::arg(), nb::arg().none());
}
