// CUDA's maths library, which leans on most of the scalar instructions and their rounding modes.

#define KERNEL(NAME, TYPE, RESULT)                                             \
  extern "C" __global__ void NAME(const TYPE *xs, const TYPE *ys, TYPE *out) { \
    TYPE x = xs[threadIdx.x], y = ys[threadIdx.x];                             \
    out[threadIdx.x] = RESULT;                                                 \
  }
#define BOTH(NAME, ...)                                                        \
  KERNEL(NAME##_float32, float, NAME##f(__VA_ARGS__))                          \
  KERNEL(NAME##_float64, double, NAME(__VA_ARGS__))

BOTH(sin, x)
BOTH(tan, x)
BOTH(exp, x)
BOTH(expm1, x)
BOTH(log, y)
BOTH(tanh, x)
BOTH(asinh, x)
BOTH(cbrt, x)
BOTH(erf, x)
BOTH(atan2, x, y)
BOTH(pow, y, x)
BOTH(hypot, x, y)
BOTH(fmod, x, y)
