// Short names for element types. Kernel names are built from them, and the tests read them back.
#pragma once

#include <cute/tensor.hpp>
#include <cutlass/numeric_types.h>

using f16 = cutlass::half_t;
using bf16 = cutlass::bfloat16_t;
using tf32 = cutlass::tfloat32_t;
using f32 = float;
using f64 = double;
using e4m3 = cutlass::float_e4m3_t;
using e5m2 = cutlass::float_e5m2_t;
using s4 = cutlass::int4b_t;
using u4 = cutlass::uint4b_t;
using b1 = cutlass::uint1b_t;
using s8 = int8_t;
using u8 = uint8_t;
using s32 = int32_t;

template <int Rows, int Columns, class Element>
__device__ auto rowMajor(Element *data) {
  using namespace cute;
  return make_tensor(make_gmem_ptr<Element>(static_cast<void *>(data)),
                     Shape<Int<Rows>, Int<Columns>>{}, LayoutRight{});
}
