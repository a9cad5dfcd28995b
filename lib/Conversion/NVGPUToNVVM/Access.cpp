// Plain loads and stores. LLVM would branch round one that has a predicate, and
// knows no cache hints, so those are inline PTX.

#include "Families.h"
#include "mlir-nvgpu/Transforms/CacheHints.h"

using namespace mlir;
using namespace mlir::nv;

namespace {
/// The bytes of an access as the registers that PTX moves them in.
struct Words {
  template <typename Op>
  Words(Op op, typename Op::Adaptor adaptor, Emitter &emitter)
      : bits(getStorageBits(op.getValue().getType())),
        word(emitter.intType(std::min(bits, 32))),
        type(VectorType::get(std::max(bits / 32, 1), word)) {
    MemRefType memref = op.getMemref().getType();
    bool isShared = isSharedSpace(memref.getMemorySpace());
    address = emitter.toSpace(
        emitter.address(memref, adaptor.getMemref(), adaptor.getIndices()),
        isShared ? kSharedSpace : kGlobalSpace);
    auto hint = op->template getAttrOfType<StringAttr>(kCacheAttr);
    hasHint =
        hint && !isShared && llvm::is_contained(kCacheHints, hint.getValue());
    qualifiers = llvm::formatv(
        "{0}{1}{2}.b{3}", isShared ? "shared" : "global",
        hasHint ? ".L1::" + hint.str() : "",
        bits > 32 ? ".v" + std::to_string(bits / 32) : "", std::min(bits, 32));
  }

  /// There are no 8-bit registers.
  int getRegisterBits() const { return std::clamp(bits, 16, 32); }

  int bits;
  Type word;
  VectorType type;
  Value address;
  bool hasHint;
  std::string qualifiers;
};
} // namespace

static LogicalResult lowerLoad(LoadOp op, LoadOp::Adaptor adaptor,
                               Emitter &emitter) {
  Words words(op, adaptor, emitter);
  Value loaded;
  if (Value predicate = adaptor.getPredicate(); predicate || words.hasHint) {
    InlinePtx ptx(emitter);
    std::string results = ptx.updatedList(SmallVector<Value>(
        words.type.getNumElements(),
        emitter.constant(emitter.intType(words.getRegisterBits()), 0)));
    ptx.guardBy(predicate);
    ptx.line("ld.{0} {1}, [{2}];", words.qualifiers, results,
             ptx.input(words.address));
    loaded = emitter.packVector(
        words.type, llvm::map_to_vector(ptx.emit(), [&](Value value) {
          return emitter.resize(value, words.word.getIntOrFloatBitWidth());
        }));
  } else {
    loaded =
        emitter.create<LLVM::LoadOp>(words.type, words.address, words.bits / 8);
  }
  return emitter.replaceWith(
      emitter.bitcast(loaded, emitter.converter.convertType(op.getType())));
}

static LogicalResult lowerStore(StoreOp op, StoreOp::Adaptor adaptor,
                                Emitter &emitter) {
  Words words(op, adaptor, emitter);
  Value stored = emitter.bitcast(adaptor.getValue(), words.type);
  if (!adaptor.getPredicate() && !words.hasHint) {
    emitter.create<LLVM::StoreOp>(stored, words.address, words.bits / 8);
    return emitter.replaceWith();
  }
  InlinePtx ptx(emitter);
  ptx.guardBy(adaptor.getPredicate());
  std::string address = ptx.input(words.address);
  ptx.line("st.{0} [{1}], {2};", words.qualifiers, address,
           ptx.inputs(llvm::map_to_vector(
               emitter.unpackVector(stored), [&](Value value) {
                 return emitter.resize(value, words.getRegisterBits());
               })));
  ptx.emit();
  return emitter.replaceWith();
}

static LogicalResult lowerRemoteStore(StoreRemoteOp op,
                                      StoreRemoteOp::Adaptor adaptor,
                                      Emitter &emitter) {
  Words words(op, adaptor, emitter);
  Value rank = emitter.resize(adaptor.getBlockRank(), 32);
  auto map = [&](Value address) {
    InlinePtx ptx(emitter);
    std::string remote = ptx.result(emitter.intType(32)),
                local = ptx.input(address);
    ptx.line("mapa.shared::cluster.u32 {0}, {1}, {2};", remote, local,
             ptx.input(rank));
    return ptx.emit(/*pure=*/true).front();
  };
  Value destination = map(words.address),
        barrier = map(getBarrierAddress(emitter, adaptor.getBarriers(),
                                        adaptor.getMbarId()));
  SmallVector<Value> registers =
      emitter.unpackVector(emitter.bitcast(adaptor.getValue(), words.type));
  InlinePtx ptx(emitter);
  std::string address = ptx.input(destination),
              values = registers.size() > 1 ? ptx.inputs(registers)
                                            : ptx.input(registers[0]);
  ptx.line("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes{0} "
           "[{1}], {2}, [{3}];",
           StringRef(words.qualifiers).drop_front(strlen("shared")), address,
           values, ptx.input(barrier));
  ptx.emit();
  return emitter.replaceWith();
}

void nv::addAccessLowerings(const LLVMTypeConverter &converter,
                            RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerLoad, lowerStore, lowerRemoteStore);
}
