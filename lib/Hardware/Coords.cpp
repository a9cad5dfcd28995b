#include "mlir-nvgpu/Hardware/Coords.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir::nv;

template <typename Function>
static Coords combine(const Coords &a, const Coords &b, Function function) {
  Coords result(std::max(a.size(), b.size()));
  for (int axis : result.getAxes())
    result[axis] = function(a[axis], b[axis]);
  return result;
}

/// The first axis along which they differ, or one past both.
static size_t findDifference(const Coords &a, const Coords &b) {
  size_t axis = 0, rank = std::max(a.size(), b.size());
  while (axis < rank && a[axis] == b[axis])
    ++axis;
  return axis;
}

Coords Coords::along(int axis, int64_t distance) {
  return Coords().with(axis, distance);
}

int Coords::getAxis() const { return findDifference(*this, {}); }

Coords Coords::with(int axis, int64_t value) const {
  Coords result = *this;
  result[axis] = value;
  return result;
}

Coords Coords::operator+(const Coords &other) const {
  return combine(*this, other, std::plus());
}

Coords Coords::operator-(const Coords &other) const {
  return combine(*this, other, std::minus());
}

Coords Coords::operator&(const Coords &other) const {
  return combine(*this, other, std::bit_and());
}

Coords Coords::operator^(const Coords &other) const {
  return combine(*this, other, std::bit_xor());
}

Coords Coords::operator*(int64_t factor) const {
  return combine(*this, Coords(size(), factor), std::multiplies());
}

int64_t Coords::dot(const Coords &other) const {
  return llvm::sum_of(combine(*this, other, std::multiplies()));
}

bool Coords::operator==(const Coords &other) const {
  size_t axis = findDifference(*this, other);
  return (*this)[axis] == other[axis];
}

bool Coords::operator<(const Coords &other) const {
  size_t axis = findDifference(*this, other);
  return (*this)[axis] < other[axis];
}

int64_t Coords::getNumElements() const { return llvm::product_of(*this); }

Coords Coords::getRowMajorStrides() const {
  Coords strides(size(), 1);
  for (int axis = getRank() - 1; axis > 0; --axis)
    strides[axis - 1] = strides[axis] * (*this)[axis];
  return strides;
}

bool Coords::contains(const Coords &place) const {
  return llvm::all_of(getAxes(),
                      [&](int axis) { return place[axis] < (*this)[axis]; });
}

std::string Coords::str() const {
  return llvm::join(llvm::map_range(*this, llvm::itostr), "x");
}
