#include <nanobind/nanobind.h>
NB_MODULE(_emulator, m) {}
