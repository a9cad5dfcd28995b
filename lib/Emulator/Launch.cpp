// Spreads a grid's clusters over the cores.

#include "Scheduler.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <list>
#include <mutex>
#include <sched.h>
#include <thread>

using namespace emulator;
using namespace std::chrono_literals;

namespace {
/// A cluster that has polled memory this often may be waiting for a later one,
/// which a GPU would be running beside it.
constexpr uint64_t kPatientPolls = 4096;
constexpr size_t kMaxResidentWarps = 132 * 64;
constexpr auto kStopInterval = 20ms;
/// Cores are left idle rather than hold more registers and local memory.
constexpr uint64_t kMaxStateBytes = uint64_t(4) << 30;

class Grid {
public:
  Grid(const Code &code, const Launch &launch,
       const std::function<bool()> &shouldStop)
      : code(code), launch(launch), global(launch.allocations),
        shouldStop(shouldStop) {
    for (int axis = 0; axis < 3; ++axis)
      end = end * (launch.grid[axis] / launch.cluster[axis]);
  }

  Outcome run();

private:
  void work(bool isMain);
  void runClusters(bool isMain, std::span<Counters> counters);
  void finish(Cluster &cluster, std::optional<Finding> finding);

  const Code &code;
  const Launch &launch;
  const GlobalMemory global;
  const std::function<bool()> &shouldStop;

  /// Clusters from `end` on are not run, or are abandoned. A finding lowers it,
  /// so that the same one is reported however the cores are timed.
  std::atomic<uint64_t> next = 0, end = 1;
  std::mutex mutex;
  std::condition_variable workerDone;
  size_t workers = 0;
  std::exception_ptr failure;
  std::map<uint64_t, std::string> outputs;
  Outcome outcome;
  std::atomic<bool> hasFinding = false;
};
} // namespace

void Grid::finish(Cluster &cluster, std::optional<Finding> finding) {
  if (!finding && cluster.output.empty())
    return;
  std::lock_guard lock(mutex);
  outputs[cluster.number] = std::exchange(cluster.output, {});
  if (finding && cluster.number < end) {
    end = cluster.number;
    outcome.finding = std::move(finding);
    hasFinding = true;
  }
}

void Grid::runClusters(bool isMain, std::span<Counters> counters) {
  std::list<Cluster> resident, spare;
  auto admit = [&] {
    uint64_t number = next++;
    if (number >= end)
      return false;
    if (spare.empty())
      spare.emplace_back(code, launch, global, counters);
    resident.splice(resident.begin(), spare, spare.begin());
    resident.front().reset(number);
    return true;
  };
  auto lastAsked = std::chrono::steady_clock::now();
  while (!resident.empty() || admit()) {
    if (isMain &&
        std::chrono::steady_clock::now() > lastAsked + kStopInterval) {
      if (shouldStop())
        end = 0;
      lastAsked = std::chrono::steady_clock::now();
    }
    Cluster &cluster = resident.front();
    bool isOver = cluster.number >= end;
    try {
      isOver = isOver || advance(cluster);
    } catch (Finding &finding) {
      finish(cluster, std::move(finding));
      resident.pop_front();
      continue;
    }
    bool isSpinning = cluster.polls > kPatientPolls;
    if (isOver || (isSpinning && hasFinding)) {
      finish(cluster, std::nullopt);
      cluster.polls = 0;
      spare.splice(spare.begin(), resident, resident.begin());
    } else if (isSpinning) {
      cluster.polls = 0;
      resident.splice(resident.end(), resident, resident.begin());
      if (resident.size() * cluster.warps.size() < kMaxResidentWarps)
        admit();
    }
  }
}

void Grid::work(bool isMain) {
  std::vector<Counters> counters;
  std::exception_ptr thrown;
  try {
    if (launch.profile)
      counters.resize(code.instructions.size());
    runClusters(isMain, counters);
  } catch (...) {
    thrown = std::current_exception();
    end = 0;
  }
  std::lock_guard lock(mutex);
  failure = thrown ? thrown : failure;
  outcome.counters.resize(std::max(counters.size(), outcome.counters.size()));
  for (size_t pc = 0; pc < counters.size(); ++pc)
    for (int i = 0; i < Counters::Count; ++i)
      outcome.counters[pc].values[i] += counters[pc].values[i];
  --workers;
  workerDone.notify_all();
}

static size_t countCores() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) ? 1
                                                        : CPU_COUNT(&allowed);
}

Outcome Grid::run() {
  uint64_t warps =
      (launch.block[0] * launch.block[1] * launch.block[2] + kLanes - 1) /
      kLanes * launch.cluster[0] * launch.cluster[1] * launch.cluster[2];
  uint64_t bytes = warps * (code.registerRows * sizeof(Row) +
                            uint64_t(kLanes) * code.localBytes);
  size_t count = workers = std::clamp<uint64_t>(
      std::min<uint64_t>(end, kMaxStateBytes / std::max<uint64_t>(bytes, 1)), 1,
      countCores());
  {
    std::vector<std::jthread> helpers;
    for (size_t i = 1; i < count; ++i)
      helpers.emplace_back([this] { work(/*isMain=*/false); });
    work(/*isMain=*/true);
    std::unique_lock lock(mutex);
    while (!workerDone.wait_for(lock, kStopInterval, [&] { return !workers; }))
      if (shouldStop())
        end = 0;
  }
  if (failure)
    std::rethrow_exception(failure);
  for (auto &[number, text] : outputs)
    if (number <= end)
      outcome.output += text;
  if (launch.profile)
    outcome.counters.pop_back(); // The implicit exit.
  return std::move(outcome);
}

Outcome emulator::run(const Code &code, const Launch &launch,
                      const std::function<bool()> &shouldStop) {
  return Grid(code, launch, shouldStop).run();
}
