#include "Optimize.h"

#include "llvm/Analysis/ScalarEvolution.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Transforms/Utils/LoopUtils.h"

static void prepareFunctions(llvm::Module &module) {
  bool hasKernel = llvm::any_of(module, [](llvm::Function &function) {
    return function.getCallingConv() == llvm::CallingConv::PTX_Kernel;
  });
  for (llvm::Function &function : module) {
    if (function.isDeclaration())
      continue;
    if (hasKernel && function.getCallingConv() != llvm::CallingConv::PTX_Kernel)
      function.setLinkage(llvm::GlobalValue::InternalLinkage);
    if (function.getName().starts_with("__nv_") ||
        function.getName().starts_with("__internal"))
      continue;
    // A warp runs most of our inline PTX together, so LLVM must not move or
    // copy it into a branch that splits the warp.
    function.setConvergent();
    for (llvm::Instruction &instruction : llvm::instructions(function))
      if (auto *call = llvm::dyn_cast<llvm::CallInst>(&instruction);
          call && call->isInlineAsm())
        call->setConvergent();
    // ptxas serialises wgmma across a call.
    if (function.hasInternalLinkage() &&
        !function.hasFnAttribute(llvm::Attribute::NoInline))
      function.addFnAttr(llvm::Attribute::AlwaysInline);
  }
}

namespace {
/// Asks for a loop that indexes a thread's own array to be unrolled, as only
/// constant indices let the array live in registers.
struct UnrollArrayLoops : llvm::PassInfoMixin<UnrollArrayLoops> {
  static constexpr unsigned kMaxTurns = 256;

  llvm::PreservedAnalyses run(llvm::Loop &loop, llvm::LoopAnalysisManager &,
                              llvm::LoopStandardAnalysisResults &analyses,
                              llvm::LPMUpdater &) {
    auto indexesArray = [&](llvm::Instruction &instruction) {
      auto *element = llvm::dyn_cast<llvm::GetElementPtrInst>(&instruction);
      return element && !loop.hasLoopInvariantOperands(element) &&
             llvm::isa<llvm::AllocaInst>(llvm::getUnderlyingObject(element));
    };
    unsigned turns = analyses.SE.getSmallConstantTripCount(&loop);
    if (turns && turns <= kMaxTurns &&
        llvm::any_of(loop.blocks(), [&](llvm::BasicBlock *block) {
          return llvm::any_of(*block, indexesArray);
        }))
      llvm::addStringMetadataToLoop(&loop, "llvm.loop.unroll.count", turns);
    return llvm::PreservedAnalyses::all();
  }
};
} // namespace

void mlir::nv::optimizeKernels(llvm::Module &module,
                               llvm::TargetMachine &machine) {
  prepareFunctions(module);
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  llvm::PipelineTuningOptions tuning;
  tuning.LoopVectorization = tuning.LoopInterleaving = false;
  llvm::PassBuilder builder(&machine, tuning);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);
  builder.registerLateLoopOptimizationsEPCallback(
      [](llvm::LoopPassManager &passes, llvm::OptimizationLevel) {
        passes.addPass(UnrollArrayLoops());
      });
  builder.buildPerModuleDefaultPipeline(llvm::OptimizationLevel::O2)
      .run(module, modules);
}
