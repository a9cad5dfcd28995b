#include "mlir-nvgpu/Analysis/Symbols.h"

#include "mlir/Interfaces/CallInterfaces.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

std::string nv::getFreshSymbolName(Operation *symbolTable, StringRef base) {
  std::string stem = base.str();
  std::replace_if(
      stem.begin(), stem.end(), [](char c) { return !llvm::isAlnum(c); }, '_');
  if (stem.empty() || stem == "_" || llvm::isDigit(stem.front()))
    stem.insert(0, "v_");
  // ptxas takes these for keywords, or crashes on them.
  if (llvm::is_contained({"WARP_SZ", "function_name", "inlined_at", "A7"},
                         StringRef(stem)))
    stem += "_";
  std::string name = stem;
  for (int i = 1; SymbolTable::lookupSymbolIn(symbolTable, name); ++i)
    name = stem + "_" + std::to_string(i);
  return name;
}

SetVector<Operation *> nv::getReachableSymbols(Operation *root,
                                               SymbolTable &symbols) {
  SetVector<Operation *> reached;
  reached.insert(root);
  auto visit = [&](Operation *op) {
    // Listing an op's attributes is slow, and most of a kernel is these.
    if (llvm::is_contained({"arith", "llvm", "nvgpu", "vector"},
                           op->getName().getDialectNamespace()) &&
        !isa<CallOpInterface, SymbolUserOpInterface, SymbolOpInterface>(op))
      return WalkResult::advance();
    op->getAttrDictionary().walk<WalkOrder::PreOrder>([&](SymbolRefAttr use) {
      if (Operation *symbol = symbols.lookup(use.getRootReference()))
        reached.insert(symbol);
      return WalkResult::skip();
    });
    return op->hasTrait<OpTrait::SymbolTable>() ? WalkResult::skip()
                                                : WalkResult::advance();
  };
  for (size_t i = 0; i < reached.size(); ++i)
    reached[i]->walk<WalkOrder::PreOrder>(visit);
  return reached;
}

bool nv::isRecursive(Operation *function, SymbolTable &symbols) {
  return llvm::any_of(getReachableSymbols(function, symbols),
                      [&](Operation *user) {
                        return !SymbolTable::symbolKnownUseEmpty(
                            SymbolTable::getSymbolName(function), user);
                      });
}
