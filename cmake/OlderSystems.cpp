// Stands in for the only two functions that would keep a wheel built on Debian
// 12 from loading on glibc 2.34, and so on RHEL 9 and Ubuntu 22.04.

#include <condition_variable>
#include <cstdint>
#include <random>

#pragma GCC visibility push(hidden)

/// From glibc 2.36. LLVM names temporary files with it.
extern "C" uint32_t __wrap_arc4random() { return std::random_device()(); }

/// `std::condition_variable::wait`, which GCC 12 gave a new symbol version.
extern "C" void
__wrap__ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE(
    std::condition_variable *condition, std::unique_lock<std::mutex> &lock) {
  pthread_cond_wait(condition->native_handle(), lock.mutex()->native_handle());
}

#pragma GCC visibility pop
