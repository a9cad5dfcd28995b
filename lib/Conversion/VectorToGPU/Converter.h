// The conversion works back from each write of a chain. The write asks for
// matrices that cover its vector, and each op answers such a request with
// requests to its operands: a transpose swaps the request's axes, a slice moves
// its corner, a loop carries one more value, and a read at last finds it in
// memory. So no data moves for a view, and the old ops are not touched until
// the whole chain has been built beside them.

#ifndef MLIR_NVGPU_LIB_CONVERSION_VECTORTOGPU_CONVERTER_H
#define MLIR_NVGPU_LIB_CONVERSION_VECTORTOGPU_CONVERTER_H

#include "Chains.h"
#include "Uniformity.h"
#include "mlir-nvgpu/Hardware/Wmma.h"
#include "mlir/IR/TypeUtilities.h"

#include <map>

namespace mlir::nv {

/// How a matrix lies in a warp: as an operand of a WMMA instruction, or without
/// one in the route's plain form, on which any elementwise op works.
struct Form {
  auto getKey() const {
    return std::tuple(instruction, role, isColumnMajor, isUnsigned);
  }

  const WmmaInstruction *instruction = nullptr;
  MmaOperand role = MmaOperand::C;
  bool isColumnMajor = false, isUnsigned = false;
};

/// A matrix cut from a vector of any rank. It starts at `corner`, and its rows
/// and columns run along `dims`. Past the vector's end it holds anything.
struct Piece {
  bool isPlain() const { return !form.instruction; }
  Piece inForm(Form other) const { return {corner, dims, shape, other}; }
  Piece transposed() const {
    return {corner, {dims[1], dims[0]}, shape.transposedIf(true), form};
  }
  /// The same elements of another vector, given for each of its dimensions the
  /// one of this vector that runs along it.
  Piece along(ArrayRef<int> ownDims) const;
  /// The axis that runs along `dim`, and the elements covered along it.
  int getAxis(int dim) const { return findDim(dims, dim); }
  int64_t getExtent(int dim) const {
    return getAxis(dim) == kNoDim ? 1 : shape[getAxis(dim)];
  }
  auto getKey() const { return std::tuple(corner, dims, shape, form.getKey()); }

  SmallVector<int64_t, 4> corner;
  DimPair dims;
  Shape shape;
  Form form = {};
};

/// Along `dim`, only the first `count` elements of a piece count.
struct Limit {
  int dim;
  Value count;
};

/// Where a piece lies in memory. `piece` and `limits` name the memref's
/// dimensions, and the piece's corner is its distance from the op's indices.
struct Place {
  TypedValue<MemRefType> memref;
  SmallVector<Value> indices;
  Piece piece;
  SmallVector<Limit> limits;
};

/// The types that a contraction runs in.
struct Arithmetic {
  /// Unsigned integers are `ui8` and `ui4`.
  std::array<Type, 2> inputs;
  /// Whether each is that of the operand before its extension.
  std::array<bool, 2> isNarrowed;
  Type sum;
};

struct ConverterOptions {
  StringRef arch;
  bool allowsTf32;
};

class Converter : OpBuilder::Listener {
public:
  Converter(Operation *kernel, ConverterOptions options);

  /// Builds the new ops of `chain`. If that fails it leaves no trace, but for a
  /// remark unless it `isQuiet`.
  bool convert(const Chain &chain, bool isQuiet);
  /// Puts the chains that converted in place of the old ones.
  virtual LogicalResult finish();

protected:
  // What each route decides.
  virtual bool canMultiply(Type a, Type b, Type c) = 0;
  virtual std::string describeInstructions() = 0;
  virtual bool canMove(Type element, bool isRead);
  /// The shape and form of the pieces in which a vector is written.
  virtual void planWrite(Value vector, Operation *seed, Piece &piece) = 0;
  virtual void write(const Transfer &transfer, const Piece &piece) = 0;
  virtual Value build(Value vector, const Piece &piece) = 0;
  virtual Type getType(Type element, const Piece &piece) = 0;
  /// How much of K one `multiply` into `sum` takes.
  virtual int64_t getStep(const Product &product, const Piece &sum) = 0;
  /// The form in which a piece of `vector` best serves as an input.
  virtual Form getInputForm(Value vector, const Piece &piece, Form sum,
                            MmaOperand role, Type element) = 0;
  virtual Value multiply(std::array<Value, 2> inputs, std::array<Type, 2> types,
                         Value sum) = 0;
  /// Between the plain form and another, in either direction.
  virtual Value toForm(Value matrix, Type element, const Piece &piece) = 0;

  // The plain form.
  virtual Value splat(Value scalar, Shape shape) = 0;
  /// Each element's number along `axis`, as an i32.
  virtual Value iota(Shape shape, int axis) = 0;
  /// Gives zeros past the limits.
  virtual Value load(const Place &place) = 0;

  /// A piece of a vector, built once, where the vector is.
  Value get(Value vector, Piece piece);
  /// Moves a request from a view to the vector behind it.
  static void seeThroughViews(Value &vector, Piece &piece);
  Value buildPlain(Value vector, const Piece &piece);
  Value carry(Value vector, const Piece &piece);
  /// The result is plain, whatever the piece's form, unless `staysInForm`.
  Value buildProduct(const Product &product, const Piece &piece);
  bool staysInForm(const Product &product);
  /// Null if the chip has no instruction for it.
  const Arithmetic *getArithmetic(vector::ContractionOp op);

  Value read(const Transfer &transfer, const Piece &piece);
  Place locate(const Transfer &transfer, const Piece &piece);
  /// Which elements are within the limits; null if all are.
  Value createInside(ArrayRef<Limit> limits, const Piece &piece);
  Value index(int64_t value);
  Value toValue(OpFoldResult scalar);

  /// Takes the reason why the chain cannot convert. Building goes on, with
  /// stand-ins for what is missing.
  Diagnostic &block(Operation *op);
  bool isBlocked() const { return !reasons.empty(); }
  Value createStandIn(Type type);

  Operation *const kernel;
  const ConverterOptions options;
  Uniformity uniformity;
  ImplicitLocOpBuilder b;
  const Chain *chain = nullptr;
  /// The ops made for the chains that converted, and for the present one.
  SetVector<Operation *> created;
  /// Whether the stores of other lanes are seen without a barrier.
  bool hasCollectiveStores = false;

private:
  struct Fences {
    Operation *write, *before, *after;
  };

  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override {
    created.insert(op);
  }
  void check(const Chain &chain);
  void checkReached(Operation *op);
  void checkTogether(Operation *op);
  void checkTransfer(const Transfer &transfer);
  void checkSize(Value vector, Operation *op, int64_t padded);
  void convertWrite(Operation *op);
  void moveTo(Value vector);
  Value buildElementwise(Operation *op, const Piece &piece);
  SmallVector<Limit> getLimits(ArrayRef<OpFoldResult> ends, const Piece &piece);
  Value getInput(const Product &product, int operand, MmaOperand role,
                 const Piece &part, ArrayRef<OpFoldResult> ends);
  Value resize(Value matrix, Type element, const Piece &piece);
  void dropNeedlessFences(const SetVector<Value> &dead);

  using Request = std::pair<const void *, decltype(Piece().getKey())>;
  llvm::MapVector<Request, Value, std::map<Request, unsigned>> pieces;
  std::map<Operation *, Arithmetic> arithmetic;
  SmallVector<NewSlot> slots;
  SmallVector<Fences> fences;
  SetVector<Operation *> writes;
  SmallVector<Value> replaced;
  std::vector<Diagnostic> reasons;
  /// How many requests wait for the present one.
  int depth = 0;
};

std::unique_ptr<Converter> createTileConverter(Operation *kernel,
                                               ConverterOptions options);
std::unique_ptr<Converter> createFragmentConverter(Operation *kernel,
                                                   ConverterOptions options);

} // namespace mlir::nv

#endif
