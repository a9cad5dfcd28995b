#include "Emitter.h"

using namespace mlir;
using namespace mlir::nv;

Type Emitter::pointerType(unsigned space) {
  return LLVM::LLVMPointerType::get(op->getContext(), space);
}

Value Emitter::constant(Type type, int64_t value) {
  return create<LLVM::ConstantOp>(type, value);
}

Value Emitter::resize(Value value, unsigned bits) {
  unsigned width = value.getType().getIntOrFloatBitWidth();
  if (width == bits)
    return value;
  if (width > bits)
    return create<LLVM::TruncOp>(intType(bits), value);
  return create<LLVM::ZExtOp>(intType(bits), value);
}

Value Emitter::bitcast(Value value, Type type) {
  return value.getType() == type ? value : create<LLVM::BitcastOp>(type, value);
}

Value Emitter::add(Value value, int64_t addend) {
  if (addend == 0)
    return value;
  return create<LLVM::AddOp>(value, constant(value.getType(), addend));
}

Value Emitter::field(Value value, int first, int count) {
  Type type = value.getType();
  if (first)
    value = create<LLVM::LShrOp>(value, constant(type, first));
  return create<LLVM::AndOp>(value, constant(type, (int64_t(1) << count) - 1));
}

Value Emitter::weighBits(Value value, ArrayRef<int64_t> weights) {
  Value sum;
  // Bits whose weights keep doubling are weighed together.
  for (size_t first = 0, end; first < weights.size(); first = end) {
    for (end = first + 1;
         end < weights.size() && weights[end] == 2 * weights[end - 1];)
      ++end;
    if (weights[first] == 0)
      continue;
    Value term = create<LLVM::MulOp>(field(value, first, end - first),
                                     constant(value.getType(), weights[first]));
    sum = sum ? create<LLVM::AddOp>(sum, term) : term;
  }
  return sum ? sum : constant(value.getType(), 0);
}

SmallVector<Value> Emitter::unpack(Value aggregate) {
  auto array = dyn_cast<LLVM::LLVMArrayType>(aggregate.getType());
  int64_t size =
      array ? array.getNumElements()
            : cast<LLVM::LLVMStructType>(aggregate.getType()).getBody().size();
  // Reuse the members of a value that `pack` made.
  SmallVector<Value> members(size);
  while (auto insert = aggregate.getDefiningOp<LLVM::InsertValueOp>()) {
    if (insert.getPosition().size() != 1)
      break;
    if (Value &member = members[insert.getPosition().front()]; !member)
      member = insert.getValue();
    aggregate = insert.getContainer();
  }
  for (int64_t i = 0; i < size; ++i)
    if (!members[i])
      members[i] = create<LLVM::ExtractValueOp>(aggregate, i);
  return members;
}

Value Emitter::pack(Type aggregate, ValueRange members) {
  Value result = create<LLVM::PoisonOp>(aggregate);
  for (auto [i, member] : llvm::enumerate(members))
    result = create<LLVM::InsertValueOp>(result, member, int64_t(i));
  return result;
}

SmallVector<Value> Emitter::unpackVector(Value vector) {
  SmallVector<Value> scalars;
  if (auto flat = dyn_cast<VectorType>(vector.getType())) {
    for (int64_t i = 0; i < flat.getNumElements(); ++i)
      scalars.push_back(create<LLVM::ExtractElementOp>(vector, i32(i)));
    return scalars;
  }
  for (Value row : unpack(vector))
    scalars.append(unpackVector(row));
  return scalars;
}

Value Emitter::packVector(Type converted, ArrayRef<Value> scalars) {
  if (auto array = dyn_cast<LLVM::LLVMArrayType>(converted)) {
    size_t rowSize = scalars.size() / array.getNumElements();
    SmallVector<Value> rows;
    for (; !scalars.empty(); scalars = scalars.drop_front(rowSize))
      rows.push_back(
          packVector(array.getElementType(), scalars.take_front(rowSize)));
    return pack(array, rows);
  }
  Value result = create<LLVM::PoisonOp>(converted);
  for (auto [i, scalar] : llvm::enumerate(scalars))
    result = create<LLVM::InsertElementOp>(result, scalar, i32(i));
  return result;
}

Value Emitter::address(MemRefType type, Value descriptor, ValueRange indices) {
  MemRefDescriptor memref(descriptor);
  auto [strides, staticOffset] = type.getStridesAndOffset();
  Type indexType = converter.getIndexType();
  Value offset;
  if (ShapedType::isDynamic(staticOffset))
    offset = memref.offset(rewriter, loc);
  else if (staticOffset || indices.empty())
    offset = constant(indexType, staticOffset);
  for (auto [dim, index] : llvm::enumerate(indices)) {
    Value term = index;
    if (strides[dim] != 1)
      term =
          create<LLVM::MulOp>(index, ShapedType::isDynamic(strides[dim])
                                         ? memref.stride(rewriter, loc, dim)
                                         : constant(indexType, strides[dim]));
    offset = offset ? create<LLVM::AddOp>(offset, term) : term;
  }
  Value base = memref.alignedPtr(rewriter, loc);
  if (getStorageBits(type.getElementType()) == 4)
    return offsetBytes(base,
                       create<LLVM::AShrOp>(offset, constant(indexType, 1)));
  return create<LLVM::GEPOp>(base.getType(),
                             converter.convertType(type.getElementType()), base,
                             offset);
}

Value Emitter::toSpace(Value pointer, unsigned space) {
  if (pointer.getType() == pointerType(space))
    return pointer;
  return create<LLVM::AddrSpaceCastOp>(pointerType(space), pointer);
}

Value Emitter::offsetBytes(Value pointer, Value bytes) {
  return create<LLVM::GEPOp>(pointer.getType(), intType(8), pointer, bytes);
}

Value Emitter::createSharedVariable(StringRef fallbackName, Type type,
                                    uint64_t alignment) {
  // The emulator's findings call the variable by this name.
  std::string base = fallbackName.str();
  if (auto named = dyn_cast<NameLoc>(loc))
    base = named.getName().str();
  else if (auto position = loc->findInstanceOf<FileLineColLoc>())
    base += "_line" + std::to_string(position.getLine());

  Operation *module = SymbolTable::getNearestSymbolTable(op);
  LLVM::GlobalOp global;
  {
    OpBuilder::InsertionGuard guard(rewriter);
    rewriter.setInsertionPointToStart(&module->getRegion(0).front());
    global = create<LLVM::GlobalOp>(
        type, /*isConstant=*/false, LLVM::Linkage::Internal,
        getFreshSymbolName(module, base), Attribute(),
        std::max<uint64_t>(alignment, kChunkBytes), kSharedSpace);
  }
  return create<LLVM::AddressOfOp>(global);
}

Value Emitter::spill(ValueRange values) {
  if (values.empty())
    return create<LLVM::ZeroOp>(pointerType());
  Type slot = values.front().getType();
  Value array;
  {
    // In a loop, an alloca would grow the stack on each turn.
    OpBuilder::InsertionGuard guard(rewriter);
    auto function = op->getParentOfType<FunctionOpInterface>();
    if (function)
      rewriter.setInsertionPointToStart(&function.front());
    array = create<LLVM::AllocaOp>(pointerType(), slot, i64(values.size()));
  }
  for (auto [i, value] : llvm::enumerate(values))
    create<LLVM::StoreOp>(value, create<LLVM::GEPOp>(pointerType(), slot, array,
                                                     LLVM::GEPArg(int32_t(i))));
  return array;
}

Value Emitter::call(StringRef name, Type result, ValueRange arguments) {
  Operation *module = SymbolTable::getNearestSymbolTable(op);
  auto type = LLVM::LLVMFunctionType::get(
      result ? result : LLVM::LLVMVoidType::get(op->getContext()),
      llvm::to_vector(arguments.getTypes()));
  if (!SymbolTable::lookupSymbolIn(module, name)) {
    OpBuilder::InsertionGuard guard(rewriter);
    rewriter.setInsertionPointToStart(&module->getRegion(0).front());
    create<LLVM::LLVMFuncOp>(name, type);
  }
  return create<LLVM::CallOp>(type, name, arguments).getResult();
}

LogicalResult Emitter::replaceWith(ValueRange results) {
  rewriter.replaceOp(op, results);
  return success();
}
