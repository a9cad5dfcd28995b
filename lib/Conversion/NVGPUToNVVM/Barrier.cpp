// mbarriers, named and cluster barriers, and fences.

#include "Families.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace mlir::nv;

Value nv::getBarrierAddress(Emitter &emitter, Value barriers, Value index) {
  return emitter.create<LLVM::GEPOp>(barriers.getType(), emitter.intType(64),
                                     barriers, index);
}

template <typename Adaptor>
static Value getAddress(Emitter &emitter, Adaptor adaptor) {
  return getBarrierAddress(emitter, adaptor.getBarriers(), adaptor.getMbarId());
}

/// NVVM's own predicated forms do not assemble when the predicate is constant.
static void emitGuarded(Emitter &emitter, Value predicate, StringRef start,
                        Value barrier, Value count) {
  InlinePtx ptx(emitter);
  std::string address = ptx.input(barrier), amount = ptx.input(count);
  ptx.guardBy(predicate);
  ptx.line("{0} [{1}], {2};", start, address, amount);
  ptx.emit();
}

static LogicalResult lowerCreate(MBarrierCreateOp op, MBarrierCreateOp::Adaptor,
                                 Emitter &emitter) {
  Type array = LLVM::LLVMArrayType::get(emitter.intType(64),
                                        op.getType().getNumBarriers());
  return emitter.replaceWith(emitter.createSharedVariable("mbarriers", array));
}

static LogicalResult lowerGet(MBarrierGetOp op, MBarrierGetOp::Adaptor adaptor,
                              Emitter &emitter) {
  return emitter.replaceWith(
      emitter
          .create<LLVM::PtrToIntOp>(op.getType(), getAddress(emitter, adaptor))
          .getResult());
}

static LogicalResult lowerInit(MBarrierInitOp, MBarrierInitOp::Adaptor adaptor,
                               Emitter &emitter) {
  Value address = getAddress(emitter, adaptor);
  Value count = emitter.resize(adaptor.getCount(), 32);
  if (Value predicate = adaptor.getPredicate())
    emitGuarded(emitter, predicate, "mbarrier.init.shared.b64", address, count);
  else
    emitter.create<NVVM::MBarrierInitOp>(address, count, /*predicate=*/Value());
  return emitter.replaceWith();
}

static LogicalResult lowerArrive(MBarrierArriveOp,
                                 MBarrierArriveOp::Adaptor adaptor,
                                 Emitter &emitter) {
  auto arrive = emitter.create<NVVM::MBarrierArriveOp>(
      emitter.intType(64), getAddress(emitter, adaptor), /*count=*/Value());
  return emitter.replaceWith(arrive->getResults());
}

static LogicalResult
lowerArriveNoComplete(MBarrierArriveNoCompleteOp,
                      MBarrierArriveNoCompleteOp::Adaptor adaptor,
                      Emitter &emitter) {
  auto arrive = emitter.create<NVVM::MBarrierArriveNocompleteOp>(
      emitter.intType(64), getAddress(emitter, adaptor),
      emitter.resize(adaptor.getCount(), 32));
  return emitter.replaceWith(arrive->getResults());
}

static LogicalResult lowerExpectTx(MBarrierArriveExpectTxOp,
                                   MBarrierArriveExpectTxOp::Adaptor adaptor,
                                   Emitter &emitter) {
  Value address = getAddress(emitter, adaptor);
  Value bytes = emitter.resize(adaptor.getTxcount(), 32);
  if (Value predicate = adaptor.getPredicate())
    emitGuarded(emitter, predicate, "mbarrier.arrive.expect_tx.shared.b64 _,",
                address, bytes);
  else
    emitter.create<NVVM::MBarrierArriveExpectTxOp>(
        Type(), address, bytes, NVVM::MemScopeKind::CTA, /*relaxed=*/false,
        /*predicate=*/Value());
  return emitter.replaceWith();
}

static LogicalResult lowerArriveRemote(MBarrierArriveRemoteOp,
                                       MBarrierArriveRemoteOp::Adaptor adaptor,
                                       Emitter &emitter) {
  InlinePtx ptx(emitter);
  std::string remote = ptx.result(emitter.intType(32));
  std::string local = ptx.input(getAddress(emitter, adaptor));
  std::string rank = ptx.input(emitter.resize(adaptor.getBlockRank(), 32));
  ptx.guardBy(adaptor.getPredicate());
  ptx.line("mapa.shared::cluster.u32 {0}, {1}, {2};", remote, local, rank);
  ptx.line("mbarrier.arrive.shared::cluster.b64 _, [{0}];", remote);
  ptx.emit();
  return emitter.replaceWith();
}

static LogicalResult lowerTestWait(MBarrierTestWaitOp,
                                   MBarrierTestWaitOp::Adaptor adaptor,
                                   Emitter &emitter) {
  auto test = emitter.create<NVVM::MBarrierTestWaitOp>(
      emitter.intType(1), getAddress(emitter, adaptor), adaptor.getToken());
  return emitter.replaceWith(test->getResults());
}

static LogicalResult lowerWaitParity(MBarrierTryWaitParityOp,
                                     MBarrierTryWaitParityOp::Adaptor adaptor,
                                     Emitter &emitter) {
  emitter.create<NVVM::MBarrierTryWaitParityOp>(
      getAddress(emitter, adaptor),
      emitter.resize(adaptor.getPhaseParity(), 32),
      emitter.resize(adaptor.getTicks(), 32));
  return emitter.replaceWith();
}

static LogicalResult lowerTryWait(MBarrierTryWaitOp,
                                  MBarrierTryWaitOp::Adaptor adaptor,
                                  Emitter &emitter) {
  // An i32 state selects the parity form.
  auto attempt = emitter.create<NVVM::MBarrierTryWaitOp>(
      emitter.intType(1), getAddress(emitter, adaptor),
      emitter.resize(adaptor.getPhaseParity(), 32), /*ticks=*/Value());
  return emitter.replaceWith(attempt->getResults());
}

static LogicalResult lowerNamedSync(NamedBarrierSyncOp,
                                    NamedBarrierSyncOp::Adaptor adaptor,
                                    Emitter &emitter) {
  emitter.create<NVVM::BarrierOp>(
      TypeRange(), emitter.resize(adaptor.getBarrierId(), 32),
      emitter.resize(adaptor.getNumThreads(), 32), NVVM::BarrierReductionAttr(),
      /*reductionPredicate=*/Value());
  return emitter.replaceWith();
}

static LogicalResult lowerNamedArrive(NamedBarrierArriveOp,
                                      NamedBarrierArriveOp::Adaptor adaptor,
                                      Emitter &emitter) {
  emitter.create<NVVM::BarrierArriveOp>(
      emitter.resize(adaptor.getBarrierId(), 32),
      emitter.resize(adaptor.getNumThreads(), 32));
  return emitter.replaceWith();
}

static LogicalResult lowerClusterArrive(ClusterArriveOp op,
                                        ClusterArriveOp::Adaptor,
                                        Emitter &emitter) {
  if (op.getRelaxed())
    emitter.create<NVVM::ClusterArriveRelaxedOp>(/*aligned=*/UnitAttr());
  else
    emitter.create<NVVM::ClusterArriveOp>(/*aligned=*/UnitAttr());
  return emitter.replaceWith();
}

static LogicalResult lowerClusterWait(ClusterWaitOp, ClusterWaitOp::Adaptor,
                                      Emitter &emitter) {
  emitter.create<NVVM::ClusterWaitOp>(/*aligned=*/UnitAttr());
  return emitter.replaceWith();
}

static LogicalResult lowerProxyFence(FenceProxyAsyncOp op,
                                     FenceProxyAsyncOp::Adaptor,
                                     Emitter &emitter) {
  if (op.getGlobal())
    emitter.create<NVVM::FenceProxyOp>(NVVM::ProxyKind::async,
                                       NVVM::SharedSpaceAttr());
  else
    emitter.create<NVVM::FenceProxyOp>(
        NVVM::ProxyKind::async_shared,
        NVVM::SharedSpaceAttr::get(op.getContext(),
                                   NVVM::SharedSpace::shared_cta));
  return emitter.replaceWith();
}

static LogicalResult lowerInitFence(FenceMBarrierInitOp,
                                    FenceMBarrierInitOp::Adaptor,
                                    Emitter &emitter) {
  emitter.create<NVVM::FenceMbarrierInitOp>();
  return emitter.replaceWith();
}

void nv::addBarrierLowerings(const LLVMTypeConverter &converter,
                             RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerCreate, lowerGet, lowerInit,
               lowerArrive, lowerArriveNoComplete, lowerExpectTx,
               lowerArriveRemote, lowerTestWait, lowerWaitParity, lowerTryWait,
               lowerNamedSync, lowerNamedArrive, lowerClusterArrive,
               lowerClusterWait, lowerProxyFence, lowerInitFence);
}
