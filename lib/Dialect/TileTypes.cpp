#include "mlir-nvgpu/Dialect/Types.h"
#include "mlir/IR/DialectImplementation.h"

using namespace mlir;
using namespace mlir::nv;
using EmitError = function_ref<InFlightDiagnostic()>;

constexpr int64_t kMaxTileExtent = 1 << 16;

Position nv::getTileShape(Type tile) {
  if (auto shared = dyn_cast<SharedTileType>(tile))
    return shared.getShape();
  ArrayRef<int64_t> shape = cast<ShapedType>(tile).getShape();
  return {shape[0], shape[1]};
}

Type nv::getTileElementType(Type tile) {
  if (auto shared = dyn_cast<SharedTileType>(tile))
    return shared.getElementType();
  return cast<ShapedType>(tile).getElementType();
}

LayoutAttr nv::getLayout(Type tile) {
  return dyn_cast_or_null<LayoutAttr>(
      cast<RankedTensorType>(tile).getEncoding());
}

Attribute LayoutAttr::parse(AsmParser &parser, Type) {
  SMLoc start = parser.getCurrentLocation();
  SmallVector<Position> steps;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::LessGreater, [&] {
        Position &step = steps.emplace_back();
        return failure(parser.parseLSquare() || parser.parseInteger(step.row) ||
                       parser.parseComma() ||
                       parser.parseInteger(step.column) ||
                       parser.parseRSquare());
      }))
    return {};
  return parser.getChecked<LayoutAttr>(start, parser.getContext(),
                                       ArrayRef<Position>(steps));
}

void LayoutAttr::print(AsmPrinter &printer) const {
  printer << "<";
  llvm::interleaveComma(getSteps(), printer, [&](Position step) {
    printer << "[" << step.row << ", " << step.column << "]";
  });
  printer << ">";
}

LogicalResult LayoutAttr::verify(EmitError emitError,
                                 ArrayRef<Position> steps) {
  if (steps.size() > llvm::Log2_32(kMaxBlockThreads))
    return emitError() << "a layout has " << steps.size()
                       << " steps, but a thread's number has at most 10 bits";
  for (Position step : steps) {
    int64_t distance = step.row | step.column;
    if (step.isZero())
      continue;
    if ((step.row && step.column) || !llvm::isPowerOf2_64(distance) ||
        uint64_t(distance) >= kMaxTileExtent || llvm::count(steps, step) > 1)
      return emitError() << "the step [" << step.row << ", " << step.column
                         << "] must be a power of two below " << kMaxTileExtent
                         << " along one axis, which no other bit has";
  }
  return success();
}

LogicalResult LayoutAttr::verifyEncoding(ArrayRef<int64_t> shape, Type,
                                         EmitError emitError) const {
  if (shape.size() != 2 || ShapedType::isDynamicShape(shape))
    return emitError() << "only a static tensor of rank 2 can have a layout";
  if (!fits({shape[0], shape[1]}))
    return emitError() << "a tile of " << shape[0] << "x" << shape[1]
                       << " is not a multiple of twice each step of " << *this;
  return success();
}

LayoutAttr LayoutAttr::getShortest(MLIRContext *context,
                                   ArrayRef<Position> steps) {
  while (!steps.empty() && steps.back().isZero())
    steps = steps.drop_back();
  return get(context, steps);
}

Position LayoutAttr::getMask() const {
  Position mask;
  for (Position step : getSteps())
    mask = mask + step;
  return mask;
}

bool LayoutAttr::repeatsAlong(Position shape, int axis) const {
  return shape[axis] % llvm::NextPowerOf2(getMask()[axis]) == 0;
}

/// Whether the last steps count an odd number of equal parts of `extent`.
static bool countsParts(ArrayRef<Position> steps, int axis, int64_t extent) {
  for (int64_t step = llvm::bit_floor(uint64_t(extent));
       step >= (extent & -extent); step /= 2, steps = steps.drop_back())
    if (steps.size() <= kLaneBits ||
        steps.back() != Position::along(axis, step))
      return false;
  return llvm::none_of(steps,
                       [&](Position step) { return step[axis] > extent; });
}

bool LayoutAttr::fits(Position shape) const {
  return llvm::all_of(std::array{0, 1}, [&](int axis) {
    return repeatsAlong(shape, axis) ||
           (!llvm::isPowerOf2_64(shape[axis]) &&
            countsParts(getSteps(), axis, shape[axis]));
  });
}

bool LayoutAttr::fitsSlice(Position whole, Position part) const {
  return llvm::all_of(std::array{0, 1}, [&](int axis) {
    return part[axis] == whole[axis] ||
           (repeatsAlong(whole, axis) && repeatsAlong(part, axis));
  });
}

LayoutAttr LayoutAttr::transposed() const {
  return getShortest(getContext(),
                     llvm::map_to_vector(getSteps(), [](Position step) {
                       return step.transposedIf(true);
                     }));
}

LayoutAttr LayoutAttr::without(int axis) const {
  return getShortest(getContext(),
                     llvm::map_to_vector(getSteps(), [&](Position step) {
                       return step[axis] ? Position() : step;
                     }));
}

Position LayoutAttr::getHeldShape(Position shape) const {
  Position mask = getMask();
  for (int axis : {0, 1})
    shape[axis] = llvm::alignTo(shape[axis], llvm::NextPowerOf2(mask[axis])) >>
                  llvm::popcount(uint64_t(mask[axis]));
  return shape;
}

SmallVector<Position> LayoutAttr::getHeldPositions(Position shape) const {
  Position mask = getMask();
  // The carry runs through the bits of the mask.
  auto next = [](int64_t at, int64_t skipped) {
    return ((at | skipped) + 1) & ~skipped;
  };
  SmallVector<Position> positions;
  for (int64_t row = 0; row < shape.row; row = next(row, mask.row))
    for (int64_t column = 0; column < shape.column;
         column = next(column, mask.column))
      positions.push_back({row, column});
  return positions;
}

static int64_t removeBits(int64_t value, uint64_t mask) {
  for (; mask; mask -= llvm::bit_floor(mask)) {
    int64_t bit = llvm::bit_floor(mask);
    value = value / (2 * bit) * bit + value % bit;
  }
  return value;
}

int64_t LayoutAttr::getRegister(Position shape, Position element) const {
  Position mask = getMask();
  return removeBits(element.row, mask.row) * getHeldShape(shape).column +
         removeBits(element.column, mask.column);
}

Type SharedTileType::parse(AsmParser &parser) {
  SMLoc start = parser.getCurrentLocation();
  SmallVector<int64_t> shape;
  Type element;
  StringRef order;
  int64_t swizzle = 0, unit = kChunkBytes;
  auto parseNumber = [&](StringRef name, int64_t &number) {
    return failure(parser.parseKeyword(name) || parser.parseEqual() ||
                   parser.parseInteger(number));
  };
  if (parser.parseLess() ||
      parser.parseDimensionList(shape, /*allowDynamic=*/false) ||
      parser.parseType(element))
    return {};
  if (!parser.parseOptionalComma() &&
      (parser.parseKeyword(&order) || parser.parseComma() ||
       failed(parseNumber("swizzle", swizzle)) ||
       (!parser.parseOptionalComma() && failed(parseNumber("unit", unit)))))
    return {};
  if (parser.parseGreater())
    return {};
  if (shape.size() != 2 ||
      (!order.empty() &&
       (!swizzle || (order != "row_major" && order != "column_major")))) {
    parser.emitError(start, "expected a shared tile such as <64x32xf16> or "
                            "<64x32xf16, column_major, swizzle = 128>");
    return {};
  }
  return parser.getChecked<SharedTileType>(
      start, parser.getContext(), shape[0], shape[1], element,
      order == "column_major", swizzle, unit);
}

void SharedTileType::print(AsmPrinter &printer) const {
  printer << "<" << getRows() << "x" << getColumns() << "x" << getElementType();
  if (isArranged())
    printer << (getColumnMajor() ? ", column_major" : ", row_major")
            << ", swizzle = " << getSwizzle();
  if (getUnit() != kChunkBytes)
    printer << ", unit = " << getUnit();
  printer << ">";
}

LogicalResult SharedTileType::verify(EmitError emitError, int64_t rows,
                                     int64_t columns, Type element, bool,
                                     int64_t swizzle, int64_t unit) {
  if (std::min(rows, columns) < 1 || std::max(rows, columns) > kMaxTileExtent)
    return emitError() << "a shared tile has 1 to " << kMaxTileExtent
                       << " rows and columns, not " << rows << "x" << columns;
  if (!getTensorMapDataType(element))
    return emitError() << "a shared tile holds scalars of 1, 2, 4 or 8 bytes, "
                       << "not " << element;
  if (!llvm::is_contained({0, 16, 32, 64, 128}, swizzle))
    return emitError() << "the swizzle is " << swizzle
                       << " bytes wide, but must be 16, 32, 64 or 128";
  if (unit != kChunkBytes && (unit != 32 || swizzle < unit))
    return emitError() << "the unit is " << unit
                       << " bytes, but must be 16, or 32 in a wider swizzle";
  return success();
}

int64_t SharedTileType::getElementBytes() const {
  return getStorageBits(getElementType()) / 8;
}

int64_t SharedTileType::getBytes() const {
  return llvm::divideCeil(getStoredShape().column * getElementBytes(),
                          getSwizzle()) *
         getPanelStride();
}

int64_t SharedTileType::getOffset(Position element) const {
  auto [row, column] = element.transposedIf(getColumnMajor());
  int64_t width = getSwizzle(), period = width * kSwizzleRows;
  int64_t plain = Panels{width, getPanelStride()}.getOffset(
      row, column * getElementBytes());
  // A swizzle is its own inverse.
  Position moved = Layout::swizzle(width, getUnit()).locate(plain % period);
  return plain - plain % period + moved.row * width + moved.column;
}

LogicalResult RingType::verify(EmitError emitError, int64_t stages, CopyEngine,
                               ArrayRef<SharedTileType> tiles) {
  if (stages < 1 || stages > 64)
    return emitError() << "a ring has 1 to 64 stages, not " << stages;
  if (tiles.empty())
    return emitError() << "a ring needs at least one tile";
  return success();
}
