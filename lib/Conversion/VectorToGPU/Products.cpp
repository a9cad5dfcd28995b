// Pieces of contractions. Any part of a product, or of its transpose, is the
// product of parts of its inputs.

#include "Converter.h"

using namespace mlir;
using namespace mlir::nv;

/// The extension behind an input, through any views, or null.
static Operation *findExtension(Value input) {
  while (std::optional<View> view = View::get(input))
    input = view->source;
  Operation *op = input.getDefiningOp();
  return isa_and_nonnull<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>(op)
             ? op
             : nullptr;
}

/// The types that hold all values of an input, the narrowest first, and whether
/// each is reached from before its extension.
static SmallVector<std::pair<Type, bool>> getInputTypes(Value input) {
  Builder builder(input.getContext());
  SmallVector<std::pair<Type, bool>> types;
  auto add = [&](Type type, bool isNarrowed, bool isUnsigned) {
    auto getInteger = [&](unsigned bits) {
      return isUnsigned ? builder.getIntegerType(bits, /*isSigned=*/false)
                        : builder.getIntegerType(bits);
    };
    types.push_back(
        {isUnsigned ? getInteger(type.getIntOrFloatBitWidth()) : type,
         isNarrowed});
    if (isa<Float8E4M3FNType, Float8E5M2Type>(type))
      types.push_back({builder.getF16Type(), isNarrowed});
    if (type.isInteger() && type.getIntOrFloatBitWidth() < 8)
      types.push_back({getInteger(8), isNarrowed});
  };
  if (Operation *extension = findExtension(input))
    add(getElementTypeOrSelf(extension->getOperand(0)), true,
        isa<arith::ExtUIOp>(extension));
  add(getElementTypeOrSelf(input), false, false);
  return types;
}

const Arithmetic *Converter::getArithmetic(vector::ContractionOp op) {
  if (auto known = arithmetic.find(op); known != arithmetic.end())
    return &known->second;
  // An accumulator that no instruction has may be kept in a wider one.
  SmallVector<Type> sums{getElementTypeOrSelf(op.getType())};
  if (sums[0].isIntOrFloat() && sums[0].getIntOrFloatBitWidth() < 32)
    sums.push_back(sums[0].isFloat() ? Type(b.getF32Type()) : b.getI32Type());
  for (auto [x, isXNarrowed] : getInputTypes(op.getLhs()))
    for (auto [y, isYNarrowed] : getInputTypes(op.getRhs()))
      for (Type sum : sums)
        if (canMultiply(x, y, sum))
          return &(arithmetic[op] = {{x, y}, {isXNarrowed, isYNarrowed}, sum});
  return nullptr;
}

bool Converter::staysInForm(const Product &product) {
  return !getEnclosingMask(product.op) &&
         getArithmetic(product.op)->sum ==
             getElementTypeOrSelf(product.op->getResult(0));
}

/// An unsigned `element` is signless in the result.
Value Converter::resize(Value matrix, Type element, const Piece &piece) {
  unsigned from = getElementTypeOrSelf(matrix).getIntOrFloatBitWidth(),
           bits = element.getIntOrFloatBitWidth();
  if (from == bits)
    return matrix;
  Type type =
      getType(element.isFloat() ? element : b.getIntegerType(bits), piece);
  if (element.isFloat())
    return from < bits ? Value(arith::ExtFOp::create(b, type, matrix))
                       : arith::TruncFOp::create(b, type, matrix);
  if (from > bits)
    return arith::TruncIOp::create(b, type, matrix);
  return element.isUnsignedInteger()
             ? Value(arith::ExtUIOp::create(b, type, matrix))
             : arith::ExtSIOp::create(b, type, matrix);
}

/// `part` is a piece of the space of the iterators, which count up to `ends`.
Value Converter::getInput(const Product &product, int operand, MmaOperand role,
                          const Piece &part, ArrayRef<OpFoldResult> ends) {
  const Arithmetic &types = *getArithmetic(product.op);
  Value vector = product.op->getOperand(operand);
  Piece piece = part.inForm({}).along(product.iterators[operand]);
  if (types.isNarrowed[operand]) {
    seeThroughViews(vector, piece);
    vector = vector.getDefiningOp()->getOperand(0);
  }
  Type type = types.inputs[operand];
  Form form = getInputForm(vector, piece, part.form, role, type);
  // Both inputs are zero past the end of K, since 0 * NaN is not.
  Value inside = createInside(getLimits(ends, part), part);
  if (!inside && getElementTypeOrSelf(vector).getIntOrFloatBitWidth() ==
                     type.getIntOrFloatBitWidth())
    return get(vector, piece.inForm(form));
  Value matrix = resize(get(vector, piece), type, piece);
  Type element = getElementTypeOrSelf(matrix);
  if (inside)
    matrix = arith::SelectOp::create(
        b, inside, matrix, splat(toValue(b.getZeroAttr(element)), piece.shape));
  form.isColumnMajor = false;
  return toForm(matrix, element, piece.inForm(form));
}

Value Converter::buildProduct(const Product &product, const Piece &piece) {
  vector::ContractionOp op = product.op;
  const Arithmetic &types = *getArithmetic(op);
  Type element = getElementTypeOrSelf(op.getType());
  Piece plain = piece.inForm({});
  SmallVector<int> resultDims;
  for (int iterator : llvm::seq<int>(product.sizes.size()))
    resultDims.push_back(findDim(product.iterators[2], iterator));
  Piece space = piece.along(resultDims);

  // A runs along the rows and not along the columns, and B the reverse.
  auto fits = [&](int a) {
    return !llvm::is_contained(product.iterators[a], space.dims[1]) &&
           !llvm::is_contained(product.iterators[!a], space.dims[0]);
  };
  int a = !fits(0);
  if (!fits(a)) {
    block(op) << "has a result that is used as matrices across its batch or "
                 "across two dimensions of one input; write it to memory first";
    return createStandIn(getType(element, plain));
  }

  SmallVector<OpFoldResult> kept(product.sizes.size()), summed = kept;
  if (Value mask = getEnclosingMask(op))
    kept = *getBox(mask);
  for (int iterator : product.reductions) {
    summed[iterator] = b.getIndexAttr(product.sizes[iterator]);
    if (OpFoldResult end = std::exchange(kept[iterator], {}))
      summed[iterator] = b.createOrFold<arith::MinSIOp>(
          toValue(end), toValue(summed[iterator]));
  }

  bool staysInForm = this->staysInForm(product);
  Value first = get(op.getAcc(), staysInForm ? piece : plain);
  Value sum = staysInForm
                  ? first
                  : toForm(resize(first, types.sum, plain), types.sum, piece);
  int64_t step = getStep(product, piece);
  Piece left = space, right = space;
  left.dims[1] = right.dims[0] = product.k;
  left.shape.column() = right.shape.row() = step;
  for (bool isDone = false; !isDone && !isBlocked();) {
    right.corner = left.corner;
    Value x = getInput(product, a, MmaOperand::A, left, summed);
    Value y = getInput(product, !a, MmaOperand::B, right, summed);
    sum = multiply({x, y}, {types.inputs[a], types.inputs[!a]}, sum);
    isDone = llvm::all_of(product.reductions, [&](int iterator) {
      int64_t &at = left.corner[iterator];
      if ((at += left.getExtent(iterator)) >= product.sizes[iterator])
        at = 0;
      return at == 0;
    });
  }
  if (staysInForm)
    return sum;
  sum = resize(toForm(sum, types.sum, plain), element, plain);
  Value inside = createInside(getLimits(kept, space), space);
  return inside ? arith::SelectOp::create(b, inside, sum, first) : sum;
}
