#include "InlinePtx.h"

using namespace mlir;
using namespace mlir::nv;

static std::string getConstraint(Type type) {
  if (type.isFloat())
    return type.isF64() ? "d" : "f";

  return type.isInteger(16) ? "h" : type.isInteger(32) ? "r" : "l";
}

template <typename Range, typename Name>
static std::string braced(Range range, Name name) {
  return "{" + llvm::join(llvm::map_to_vector(range, name), ", ") + "}";
}

std::string InlinePtx::result(Type type) {
  assert(inputValues.empty() && "results are numbered before inputs");
  resultTypes.push_back(type);
  return "$" + std::to_string(resultTypes.size() - 1);
}

std::string InlinePtx::updated(Value value) {
  tied.emplace_back(resultTypes.size(), value);
  return result(value.getType());
}

std::string InlinePtx::input(Value value) {
  if (value.getType().isInteger(1)) {
    // LLVM would print a constant i1 as a number, which cannot guard a line.
    std::string name = "flag" + std::to_string(inputValues.size());
    prologue += ".reg .pred " + name + ";\n\tsetp.ne.b32 " + name + ", " +
                input(emitter.resize(value, 32)) + ", 0;\n\t";
    return name;
  }
  if (auto pointer = dyn_cast<LLVM::LLVMPointerType>(value.getType())) {
    int bits = pointer.getAddressSpace() == kSharedSpace ? 32 : 64;
    value = emitter.create<LLVM::PtrToIntOp>(emitter.intType(bits), value);
  }
  inputValues.push_back(value);
  return "$" + std::to_string(resultTypes.size() + inputValues.size() - 1);
}

std::string InlinePtx::narrowed(Value value) {
  if (!value.getType().isInteger(64))
    return input(emitter.resize(value, 32));
  std::string name = "low" + std::to_string(inputValues.size());
  prologue += ".reg .b32 " + name + ";\n\tcvt.s32.s64 " + name + ", " +
              input(value) + ";\n\t";
  return name;
}

std::string InlinePtx::results(TypeRange types) {
  return braced(types, [&](Type type) { return result(type); });
}

std::string InlinePtx::updatedList(ValueRange values) {
  return braced(values, [&](Value value) { return updated(value); });
}

std::string InlinePtx::inputs(ValueRange values) {
  return braced(values, [&](Value value) { return input(value); });
}

void InlinePtx::guardBy(Value predicate) {
  guard = predicate ? "@" + input(predicate) + " " : "";
}

SmallVector<Value> InlinePtx::emit(bool pure) {
  SmallVector<std::string> constraints;
  // One line may write a result before another has read the inputs.
  for (Type type : resultTypes)
    constraints.push_back((lines.size() > 1 ? "=&" : "=") +
                          getConstraint(type));
  for (Value value : inputValues)
    constraints.push_back(getConstraint(value.getType()));
  SmallVector<Value> operands = inputValues;
  for (auto [number, value] : tied) {
    constraints.push_back(std::to_string(number));
    operands.push_back(value);
  }
  if (!pure)
    constraints.push_back("~{memory}");

  Type type;
  if (resultTypes.size() == 1)
    type = resultTypes.front();
  else if (!resultTypes.empty())
    type =
        LLVM::LLVMStructType::getLiteral(emitter.op->getContext(), resultTypes);
  std::string text = llvm::join(lines, "\n\t");
  if (!prologue.empty())
    text = "{\n\t" + prologue + text + "\n\t}";
  auto statement = emitter.create<LLVM::InlineAsmOp>(
      type, operands, text, llvm::join(constraints, ","),
      /*has_side_effects=*/!pure, /*is_align_stack=*/false,
      LLVM::TailCallKind::None, LLVM::AsmDialectAttr(), ArrayAttr());
  if (resultTypes.size() > 1)
    return emitter.unpack(statement.getRes());
  return statement->getResults();
}
