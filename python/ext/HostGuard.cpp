// Lets the runtime stop a JIT-compiled host program. An exception cannot unwind
// through compiled frames, but they own nothing that a jump would skip.

#include "Bindings.h"

#include <algorithm>
#include <csetjmp>
#include <cstdint>
#include <pthread.h>
#include <utility>

static thread_local std::jmp_buf *exitPoint = nullptr;
static thread_local bool hasFailed = false;

static void unwindIfFailed() {
  if (hasFailed && exitPoint)
    std::longjmp(*exitPoint, 1);
}

static uintptr_t findStackEnd() {
  void *end = nullptr;
  size_t size;
  if (pthread_attr_t thread; !pthread_getattr_np(pthread_self(), &thread)) {
    pthread_attr_getstack(&thread, &end, &size);
    pthread_attr_destroy(&thread);
  }
  return reinterpret_cast<uintptr_t>(end);
}

/// The bytes that the program may still take, less what its calls of the
/// runtime need.
static uintptr_t getFreeStack() {
  constexpr uintptr_t kReserve = 256 << 10;
  static thread_local uintptr_t end = findStackEnd();
  auto here = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  return std::max(here - end, kReserve) - kReserve;
}

static bool callGuarded(uintptr_t function, uintptr_t arguments) {
  std::jmp_buf here;
  std::jmp_buf *outer = std::exchange(exitPoint, &here);
  hasFailed = false;
  if (!setjmp(here))
    reinterpret_cast<void (*)(void *)>(function)(
        reinterpret_cast<void *>(arguments));
  exitPoint = outer;
  return !std::exchange(hasFailed, false);
}

void bindHostGuard(nanobind::module_ &module) {
  module.def("call_guarded", callGuarded,
             nanobind::call_guard<nanobind::gil_scoped_release>());
  module.def("mark_failed", [] { hasFailed = true; });
  module.def("guard_addresses", [] {
    nanobind::dict addresses;
    addresses["nvgpuUnwindIfFailed"] = uintptr_t(&unwindIfFailed);
    addresses["nvgpuGetFreeStack"] = uintptr_t(&getFreeStack);
    return addresses;
  });
}
