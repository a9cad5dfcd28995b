#include "mlir-nvgpu/Hardware/IndexMap.h"

using namespace mlir::nv;
using llvm::ArrayRef;

IndexMap IndexMap::reshape(Shape base, Shape view) {
  return {std::move(base), std::move(view)};
}

IndexMap IndexMap::slice(Shape base, Shape view, Coords corner,
                         Coords strides) {
  IndexMap map(std::move(base), std::move(view));
  llvm::append_range(map.order, map.view.getAxes());
  map.corner = std::move(corner);
  map.strides = std::move(strides);
  return map;
}

IndexMap IndexMap::transpose(Shape base, ArrayRef<int64_t> order) {
  IndexMap map = slice(base, base, {}, Coords(base.size(), 1));
  map.order = Coords(order);
  for (int axis : base.getAxes())
    map.view[axis] = base[order[axis]];
  return map;
}

IndexMap IndexMap::broadcast(Shape base, Shape view) {
  Coords strides;
  for (int64_t extent : base)
    strides.push_back(extent > 1);
  return slice(std::move(base), std::move(view), {}, strides);
}

Coords IndexMap::locate(const Coords &place) const {
  Coords result(base.size());
  if (!isReshape()) {
    for (int axis : view.getAxes())
      result[order[axis]] = corner[axis] + strides[axis] * place[axis];
    return result;
  }
  int64_t number = place.dot(view.getRowMajorStrides());
  for (int axis : llvm::reverse(base.getAxes()))
    result[axis] = std::exchange(number, number / base[axis]) % base[axis];
  return result;
}

std::optional<int> IndexMap::findSameAxis(int axis) const {
  if (!isReshape())
    return view[axis] == base[order[axis]] && strides[axis] == 1
               ? std::optional<int>(order[axis])
               : std::nullopt;
  for (int same : base.getAxes())
    if (view[axis] > 1 && base[same] == view[axis] &&
        base.getRowMajorStrides()[same] == view.getRowMajorStrides()[axis])
      return same;
  return std::nullopt;
}

/// A reshape regroups neighbouring axes, as 4x6x5 to 2x12x5 does 4x6. The digit
/// has to be one of an element's row-major number in its group, on both sides.
/// For that it divides its axis, unless that is the outermost of the group,
/// which alone may end anywhere.
static std::optional<Coords> reshapeStep(const Digit &digit, const Shape &from,
                                         const Shape &to) {
  Coords inner = from.getRowMajorStrides(), others = to.getRowMajorStrides();
  int axis = digit.step.getAxis();
  int64_t distance = digit.step.dot(inner), group = from.getNumElements();
  for (int64_t size : inner)
    if (size >= inner[axis] * from[axis] && llvm::is_contained(others, size))
      group = size;
  auto isDigit = [&](int64_t stride, int64_t extent) {
    return extent > 1 && distance % stride == 0 &&
           (stride * extent == group ||
            stride * extent % (distance * digit.count) == 0);
  };
  if (isDigit(inner[axis], from[axis]))
    for (int other : llvm::reverse(to.getAxes()))
      if (isDigit(others[other], to[other]))
        return Coords::along(other, distance / others[other]);
  return std::nullopt;
}

std::optional<Coords> IndexMap::stepInBase(const Digit &digit) const {
  if (isReshape())
    return reshapeStep(digit, view, base);
  int axis = digit.step.getAxis();
  int64_t stride = strides[axis], step = digit.step[axis] * stride;
  if (stride <= 0)
    return stride ? std::nullopt : std::optional(Coords());
  // Adding the corner must not change the digit, even by a carry.
  int64_t whole = corner[axis] - corner[axis] % stride;
  if (digit.isBit() ? whole % (2 * step) : whole)
    return std::nullopt;
  return Coords::along(order[axis], step);
}

std::optional<Coords> IndexMap::stepInView(const Digit &digit) const {
  if (isReshape())
    return reshapeStep(digit, base, view);
  int along = digit.step.getAxis(),
      axis = llvm::find(order, along) - order.begin();
  if (strides[axis] <= 0 || digit.step[along] % strides[axis])
    return std::nullopt;
  Coords step = Coords::along(axis, digit.step[along] / strides[axis]);
  return stepInBase({step, digit.count}) ? std::optional(step) : std::nullopt;
}

template <typename Function>
static std::optional<Digits> carry(ArrayRef<Digit> threads, const Shape &padded,
                                   Function getStep) {
  Digits digits(threads);
  for (Digit &digit : digits) {
    std::optional<Coords> step =
        digit.step.isZero() ? Coords() : getStep(digit);
    if (!step)
      return std::nullopt;
    digit.step = *step;
  }
  return Layout::fits(padded, digits) ? std::optional(digits) : std::nullopt;
}

std::optional<Digits> IndexMap::toBase(ArrayRef<Digit> threads,
                                       const Shape &padded) const {
  return carry(threads, padded,
               [&](const Digit &digit) { return stepInBase(digit); });
}

std::optional<Digits> IndexMap::toView(ArrayRef<Digit> threads,
                                       const Shape &padded) const {
  return carry(threads, padded,
               [&](const Digit &digit) { return stepInView(digit); });
}
