#include "mlir-nvgpu/Hardware/Layout.h"

#include "mlir-nvgpu/Hardware/Targets.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

using namespace mlir::nv;

static Position combine(llvm::ArrayRef<Position> bases, int64_t bits) {
  Position position;
  for (auto [bit, basis] : llvm::enumerate(bases))
    if (bits >> bit & 1)
      position = {position.row ^ basis.row, position.column ^ basis.column};
  return position;
}

Layout::Layout(Bases elements, Bases threads)
    : elementBases(std::move(elements)), threadBases(std::move(threads)),
      block{1, 1} {
  for (Position basis : llvm::concat<Position>(elementBases, threadBases)) {
    block.row = std::max<int64_t>(block.row, llvm::NextPowerOf2(basis.row));
    block.column =
        std::max<int64_t>(block.column, llvm::NextPowerOf2(basis.column));
  }
  assert(block.row * block.column ==
             int64_t(1) << (elementBases.size() + threadBases.size()) &&
         "each position of the block must have one owner");
}

Layout Layout::rowFragment(int64_t rows, int64_t columns, int run) {
  Bases elements;
  for (int column = 1; column < run; column *= 2)
    elements.push_back({0, column});
  if (rows >= 16)
    elements.push_back({8, 0});
  Bases threads{{0, run}, {0, 2 * run}, {1, 0}, {2, 0}, {4, 0}};
  if (rows >= 64)
    threads.append({{16, 0}, {32, 0}});
  return Layout(elements, threads).repeatedTo(rows, columns);
}

Layout Layout::swizzle(int width, int unit) {
  Bases bytes;
  for (int offset = 1; offset < width * kSwizzleRows; offset *= 2) {
    // Address bits 7 and up flip the bits that pick a chunk in the row.
    int flipped = offset / 128 * unit % width;
    bytes.push_back({offset / width, offset % width ^ flipped});
  }
  return Layout(bytes, {});
}

Layout Layout::transposed() const {
  assert((repeats.row == 1 || repeats.column == 1) &&
         "transposing would reorder the repeats");
  Layout result = *this;
  auto flip = [](Position &p) { std::swap(p.row, p.column); };
  llvm::for_each(result.elementBases, flip);
  llvm::for_each(result.threadBases, flip);
  flip(result.block);
  flip(result.repeats);
  return result;
}

Layout Layout::repeatedTo(int64_t rows, int64_t columns) const {
  assert(rows % block.row == 0 && columns % block.column == 0 &&
         "a layout repeats a whole number of times");
  Layout result = *this;
  result.repeats = {rows / block.row, columns / block.column};
  return result;
}

Position Layout::getShape() const {
  return {block.row * repeats.row, block.column * repeats.column};
}

int64_t Layout::getElementsPerThread() const {
  return repeats.row * repeats.column << elementBases.size();
}

Position Layout::locate(int64_t element, int thread) const {
  Position own = combine(elementBases, element);
  Position base = combine(threadBases, thread);
  int64_t repeat = element >> elementBases.size();
  return {(own.row ^ base.row) + repeat / repeats.column * block.row,
          (own.column ^ base.column) + repeat % repeats.column * block.column};
}

llvm::SmallVector<int64_t> Layout::getRowMajorElements() const {
  auto elements = llvm::to_vector(llvm::seq(getElementsPerThread()));
  llvm::sort(elements, [&](int64_t left, int64_t right) {
    return locate(left) < locate(right);
  });
  return elements;
}
