#include "Memory.h"

#include <cstdio>

using namespace emulator;

static std::string toHex(uint64_t value) {
  char digits[24];
  std::snprintf(digits, sizeof digits, "0x%llx", (unsigned long long)value);
  return digits;
}

void emulator::evaluate(const Warp &warp, Address address, uint64_t *result) {
  if (address.base.bits > 32)
    for (int lane = 0; lane < kLanes; ++lane)
      result[lane] = warp.row<uint64_t>(address.base)[lane] + address.offset;
  else
    for (int lane = 0; lane < kLanes; ++lane)
      result[lane] =
          uint32_t(warp.row<uint32_t>(address.base)[lane] + address.offset);
}

Space emulator::resolveGeneric(uint64_t &address) {
  uint64_t window = address & ~(kWindowSize - 1);
  Space space = window == kSharedWindow  ? Space::Cluster
                : window == kLocalWindow ? Space::Local
                : window == kParamWindow ? Space::Param
                                         : Space::Global;
  if (space != Space::Global)
    address -= window;
  return space;
}

void emulator::releaseAt(Warp &warp, Mask lanes, uint8_t *const *data,
                         bool releases) {
  if (!warp.cluster->launch.check || (!releases && !warp.hasFenced))
    return;
  for (int lane : Lanes{lanes})
    warp.cluster->flags[data[lane]].join(releases ? warp.clock
                                                  : warp.clockAtFence);
  warp.tick();
}

void emulator::acquireAt(Warp &warp, Mask lanes, uint8_t *const *data) {
  auto &flags = warp.cluster->flags;
  for (int lane : Lanes{flags.empty() ? 0 : lanes})
    if (auto flag = flags.find(data[lane]); flag != flags.end())
      warp.acquire(flag->second);
}

MemoryAccess::MemoryAccess(Warp &warp, Access::Kind kind, Access::Unit unit,
                           Step step, const Clock &clock)
    : warp(warp), access{kind, unit, warp.agent, warp.pc, step}, clock(clock),
      isChecked(warp.cluster->launch.check) {
  warp.cluster->events += kind != Access::Read;
}

[[gnu::noinline]] void MemoryAccess::fail(std::string_view kind, int lane,
                                          uint64_t bytes,
                                          const std::string &where,
                                          uint64_t blamed) const {
  warp.fail(kind, lane,
            text(access.kind == Access::Read ? "a read" : "a write", " of ",
                 bytes, bytes == 1 ? " byte " : " bytes ", where),
            blamed);
}

Place MemoryAccess::locateShared(int lane, Space space, uint64_t address,
                                 uint64_t bytes) {
  Cluster &cluster = *warp.cluster;
  const Launch &launch = cluster.launch;
  Block *owner = warp.block;
  uint64_t rank = (address >> kRankShift) - 1;
  if (rank < cluster.blocks.size() &&
      (space == Space::Cluster || rank == owner->rank)) {
    owner = &cluster.blocks[rank];
    address = lowBits(address, kRankShift);
  }
  if (address < launch.sharedStart || address > launch.sharedEnd ||
      bytes > launch.sharedEnd - address)
    fail("out-of-bounds", lane, bytes,
         text("at byte ", int64_t(int32_t(address)) - launch.sharedStart,
              " of shared memory, of which the block has ",
              launch.sharedEnd - launch.sharedStart, " bytes (",
              launch.dynamicSharedBytes, " dynamic)"));
  if (owner != warp.block && isChecked) {
    if (!owner->runningWarps)
      fail("race", lane, bytes,
           text("at ", sharedName(address), " of the block of rank ", rank,
                ", which has exited\nend the kernel with a cluster barrier"));
    if (access.unit != Access::Tma && access.unit != Access::RemoteStore)
      owner->remoteAccesses[warp.agent] = access;
  }
  return {owner->getShared() + address, owner};
}

static const Allocation *findBefore(const std::vector<Allocation> &ranges,
                                    uint64_t address) {
  auto after =
      std::ranges::upper_bound(ranges, address, {}, &Allocation::address);
  return after == ranges.begin() ? nullptr : &after[-1];
}

static bool holds(const Allocation &range, uint64_t address, uint64_t bytes) {
  uint64_t offset = address - range.address;
  return offset < range.size && bytes <= range.size - offset;
}

Place MemoryAccess::locateGlobal(int lane, uint64_t address, uint64_t bytes) {
  if (isChecked && warp.cluster->launch.startsEarly &&
      !(warp.pastGridWait & laneBit(lane)))
    fail("race", lane, bytes,
         "of global memory comes before griddepcontrol.wait, while the launch "
         "before this one may still run");
  const GlobalMemory &global = warp.cluster->global;
  const Allocation *range = findBefore(
      access.kind == Access::Read ? global.readable : global.writable, address);
  if (range && holds(*range, address, bytes)) {
    lastAllocation = *range;
    return {reinterpret_cast<uint8_t *>(address)};
  }
  range = findBefore(global.readable, address);
  if (range && holds(*range, address, bytes))
    fail("out-of-bounds", lane, bytes, "to an array that is read-only",
         address);
  auto getDistance = [&](const Allocation &array) {
    return address < array.address
               ? array.address - address
               : std::max(address - array.address, array.size) - array.size;
  };
  auto nearest = std::ranges::min_element(global.readable, {}, getDistance);
  if (nearest == global.readable.end() || getDistance(*nearest) >> 32)
    fail("out-of-bounds", lane, bytes,
         text("at global address ", toHex(address), ", which is in no array"));
  fail("out-of-bounds", lane, bytes,
       text("at byte ", int64_t(address - nearest->address),
            " of a global array of ", nearest->size, " bytes"));
}

Place MemoryAccess::locate(int lane, Space space, uint64_t address,
                           uint64_t bytes, uint32_t alignment) {
  if (space == Space::Generic)
    space = resolveGeneric(address);
  Cluster &cluster = *warp.cluster;
  Place place;
  if (space == Space::Global) {
    place = holds(lastAllocation, address, bytes)
                ? Place{reinterpret_cast<uint8_t *>(address)}
                : locateGlobal(lane, address, bytes);
  } else if (space == Space::Shared || space == Space::Cluster) {
    place = locateShared(lane, space, address, bytes);
  } else {
    bool isLocal = space == Space::Local;
    uint64_t size =
        isLocal ? cluster.code.localBytes : cluster.launch.parameters.size();
    if (!holds({0, size}, address, bytes))
      fail("out-of-bounds", lane, bytes,
           text("at byte ", int64_t(address), " of the ", size, " bytes of ",
                isLocal ? "local memory" : "parameters"));
    if (!isLocal && access.kind != Access::Read)
      fail("out-of-bounds", lane, bytes, "to the kernel's parameters");
    place.data =
        address + (isLocal ? &cluster.local[(warp.agent * kLanes + lane) * size]
                           : (uint8_t *)cluster.launch.parameters.data());
  }
  if (address & (alignment - 1))
    fail(
        "misaligned", lane, bytes,
        text("at ",
             place.block ? sharedName(place.getSharedOffset()) : toHex(address),
             ", which is ", address % alignment, " past a multiple of ",
             alignment),
        space == Space::Global ? address : 0);
  return place;
}

void MemoryAccess::recordShared(int lane, Place place, uint32_t bytes,
                                const void *newBytes) {
  Shadow &shadow = place.block->shadow;
  if (std::exchange(recordingIn, place.block) != place.block)
    shadow.begin(access, clock);
  if (auto hazard =
          shadow.add(place.getSharedOffset(), bytes, lane,
                     newBytes && !std::memcmp(place.data, newBytes, bytes)))
    reportHazard(warp, lane, access, *place.block, *hazard);
}

void MemoryAccess::recordGlobal(int lane, const uint8_t *data, uint32_t bytes) {
  Cluster &cluster = *warp.cluster;
  bool isBulk = access.usesAsyncProxy();
  GlobalWrites &own = isBulk ? cluster.bulkWrites : cluster.ordinaryWrites,
               &others = isBulk ? cluster.ordinaryWrites : cluster.bulkWrites;
  if (others.mayReach(data, bytes))
    others.forEachAt(data, bytes, [&](const Access &earlier) {
      if (earlier.kind == Access::Atomic && access.kind == Access::Atomic)
        return;
      if (!clock.seen.covers(earlier.step))
        reportGlobalHazard(warp, lane, access, {Hazard::Race, 0, earlier});
      if (isBulk && !clock.fencedGlobally.covers(earlier.step))
        reportGlobalHazard(warp, lane, access,
                           {Hazard::MissingFence, 0, earlier});
    });
  if (access.kind != Access::Read)
    own.add(data, bytes, access);
}

/// A copy of one of the few sizes that an access can have.
static void copySmall(uint8_t *to, const uint8_t *from, uint32_t bytes) {
  switch (bytes) {
  case 2:
    return void(std::memcpy(to, from, 2));
  case 4:
    return void(std::memcpy(to, from, 4));
  case 16:
    return void(std::memcpy(to, from, 16));
  default:
    return void(std::memcpy(to, from, bytes));
  }
}

void MemoryAccess::locateLanes(Mask lanes, Space space,
                               const uint64_t *addresses, uint32_t bytes,
                               uint8_t **data, const uint8_t *newBytes,
                               uint32_t unused) {
  Mask shared = 0, global = 0;
  for (int lane : Lanes{lanes}) {
    Place place = locate(lane, space, addresses[lane], bytes, bytes);
    const uint8_t *stored = newBytes ? newBytes + lane * bytes : nullptr;
    if (!unused)
      record(lane, place, bytes, stored);
    for (uint32_t byte = 0; unused && byte < bytes; ++byte)
      if (!(unused >> byte & 1))
        record(lane, {place.data + byte, place.block}, 1);
    if (stored)
      copySmall(place.data, stored, bytes);
    data[lane] = place.data;
    shared |= Mask(place.block != nullptr) << lane;
    global |= Mask(uint64_t(place.data) == addresses[lane]) << lane;
  }
  if (isChecked && warp.cluster->code.hasBulkStore)
    for (int lane : Lanes{global & ~shared})
      recordGlobal(lane, data[lane], bytes);
  if (shared && access.kind != Access::Read && access.unit <= Access::Ordered)
    warp.yield();
  if (Counters *counters = warp.getCounters())
    profileAccess(*counters, shared, global, data, bytes);
}
