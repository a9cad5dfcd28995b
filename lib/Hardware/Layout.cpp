#include "mlir-nvgpu/Hardware/Layout.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir::nv;
using llvm::ArrayRef;
using llvm::SmallVector;

static int64_t countNumbers(ArrayRef<Digit> digits) {
  int64_t count = 1;
  for (const Digit &digit : digits)
    count *= digit.count;
  return count;
}

Coords mlir::nv::getReach(ArrayRef<Digit> digits) {
  Coords reach;
  for (const Digit &digit : digits)
    reach = reach + digit.step * (digit.count - 1);
  return reach;
}

Layout::Layout(Shape whole, Digits digits, ArrayRef<Coords> registerBits)
    : shape(std::move(whole)), threads(std::move(digits)),
      registers(registerBits.begin(), registerBits.end()) {
  assert(fits(shape, threads) && "each thread must get the same share");
  while (!threads.empty() && threads.back().step.isZero())
    threads.pop_back();
  Shape part = shape;
  Coords taken;
  for (const Digit &digit : llvm::concat<Digit>(threads, registers)) {
    // A swizzled step takes a bit of the row, and only flips the column.
    if (int axis = digit.step.getAxis(); digit.isBit())
      taken[axis] |= digit.step[axis];
    else if (digit.step[axis])
      part[axis] = digit.step[axis];
  }
  for (int axis : llvm::reverse(shape.getAxes())) {
    int64_t even = getEvenPart(part[axis]);
    for (int64_t step = 1; step < even; step *= 2)
      if (!(taken[axis] & step))
        registers.emplace_back(Coords::along(axis, step));
    if (even < part[axis])
      registers.emplace_back(Coords::along(axis, even), part[axis] / even);
  }
}

Layout Layout::ofBits(Shape shape, ArrayRef<Coords> threadBits,
                      ArrayRef<Coords> registerBits) {
  return {std::move(shape), Digits(threadBits.begin(), threadBits.end()),
          registerBits};
}

bool Layout::fits(const Shape &shape, ArrayRef<Digit> threads) {
  return llvm::all_of(threads, [&](const Digit &digit) {
    int axis = digit.step.getAxis();
    int64_t step = digit.step[axis], extent = shape[axis];
    if (!step || !digit.isBit())
      return !step || step * digit.count == extent;
    return llvm::isPowerOf2_64(step) && extent % (2 * step) == 0;
  });
}

Layout Layout::rowFragment(int64_t rows, int64_t columns, int run) {
  Steps threads{{0, run}, {0, 2 * run}, {1, 0}, {2, 0}, {4, 0}}, registers;
  if (rows >= 64)
    threads.append({{16, 0}, {32, 0}});
  for (int column = 1; column < run; column *= 2)
    registers.push_back({0, column});
  if (rows >= 16)
    registers.push_back({8, 0});
  return ofBits({rows, columns}, threads, registers);
}

Layout Layout::swizzle(int width, int unit) {
  Steps bytes;
  for (int offset = 1; offset < width * kSwizzleRows; offset *= 2) {
    // Address bits 7 and up flip the bits that pick a chunk in the row.
    int flipped = offset / 128 * unit % width;
    bytes.push_back({offset / width, offset % width ^ flipped});
  }
  return ofBits({kSwizzleRows, width}, {}, bytes);
}

Coords Layout::locate(int64_t element, int64_t thread) const {
  Coords bits(shape.size()), repeats;
  auto add = [&](ArrayRef<Digit> digits, int64_t number) {
    for (; number && !digits.empty(); digits = digits.drop_front()) {
      const Digit &digit = digits.front();
      if (!digit.isBit())
        repeats = repeats + digit.step * (number % digit.count);
      else if (number % 2)
        bits = bits ^ digit.step;
      number /= digit.count;
    }
  };
  add(registers, element);
  add(threads, thread);
  return bits + repeats;
}

int64_t Layout::getNumThreads() const { return countNumbers(threads); }

int64_t Layout::getNumOwners() const {
  return shape.getNumElements() / getElementsPerThread();
}

Steps Layout::getSteps() const {
  Steps steps;
  for (const Digit &digit : getThreads().drop_back(getParts().size()))
    steps.push_back(digit.step);
  return steps;
}

Coords Layout::getStep(size_t bit) const {
  return bit < threads.size() && threads[bit].isBit() ? threads[bit].step
                                                      : Coords();
}

Coords Layout::getMask() const {
  return getReach(getThreads().drop_back(getParts().size()));
}

ArrayRef<Digit> Layout::getParts() const {
  return getThreads().drop_while(std::mem_fn(&Digit::isBit));
}

int64_t Layout::getElementsPerThread() const { return countNumbers(registers); }

Shape Layout::getHeldShape() const {
  Shape held(shape.size(), 1);
  for (const Digit &digit : registers)
    held[digit.step.getAxis()] *= digit.count;
  return held;
}

SmallVector<Coords> Layout::getHeldPlaces() const {
  SmallVector<Coords> places{Coords(shape.size())};
  places.reserve(getElementsPerThread());
  for (const Digit &digit : registers)
    for (size_t i = 0, end = places.size() * (digit.count - 1); i < end; ++i)
      places.push_back(places[i] + digit.step);
  return places;
}

int64_t Layout::getRegister(const Coords &place) const {
  int64_t number = 0;
  for (const Digit &digit : llvm::reverse(registers)) {
    int axis = digit.step.getAxis();
    number =
        number * digit.count + place[axis] / digit.step[axis] % digit.count;
  }
  return number;
}

SmallVector<int64_t> Layout::getRowMajorElements() const {
  return llvm::map_to_vector(
      withShape(shape).getHeldPlaces(),
      [&](const Coords &place) { return getRegister(place); });
}

Layout Layout::transposed() const {
  Layout result = *this;
  result.shape = shape.transposedIf(true);
  for (Digit &digit : llvm::concat<Digit>(result.threads, result.registers))
    digit.step = digit.step.transposedIf(true);
  return result;
}

Layout Layout::withShape(Shape other) const {
  Digits digits = threads;
  for (Digit &digit : digits)
    if (std::as_const(other)[digit.step.getAxis()] == 1)
      digit.step = {};
  return {std::move(other), std::move(digits)};
}

Layout Layout::withSteps(Steps steps) const {
  ArrayRef<Digit> parts = getParts();
  if (!parts.empty())
    steps.resize(threads.size() - parts.size());
  Digits digits(steps.begin(), steps.end());
  llvm::append_range(digits, parts);
  return {shape, std::move(digits)};
}

Layout Layout::without(int axis) const {
  return withShape(shape.with(axis, 1)).withShape(shape);
}
