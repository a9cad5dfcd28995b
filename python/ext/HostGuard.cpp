// Lets the runtime stop a JIT-compiled host program. An exception cannot unwind
// through compiled frames, but they own nothing that a jump would skip.

#include "Bindings.h"

#include <csetjmp>
#include <cstdint>
#include <utility>

static thread_local std::jmp_buf *exitPoint = nullptr;
static thread_local bool hasFailed = false;

static void unwindIfFailed() {
  if (hasFailed && exitPoint)
    std::longjmp(*exitPoint, 1);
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
  module.def("unwind_if_failed_address",
             [] { return reinterpret_cast<uintptr_t>(&unwindIfFailed); });
}
