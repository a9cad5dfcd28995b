#include "Toolkit.h"

#include "mlir-nvgpu/Hardware/Targets.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/Target/LLVM/NVVM/Utils.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/StringSaver.h"

#include <dlfcn.h>

using namespace mlir;
namespace fs = llvm::sys::fs;

std::string nv::findInToolkit(StringRef relativePath) {
  Dl_info library;
  dladdr(reinterpret_cast<void *>(&findInToolkit), &library);
  std::string inWheel = (llvm::sys::path::parent_path(library.dli_fname) +
                         "/../../nvidia/cu13/" + relativePath)
                            .str();
  StringRef toolkit = NVVM::getCUDAToolkitPath();
  return fs::exists(inWheel) || toolkit.empty()
             ? inWheel
             : (toolkit + "/" + relativePath).str();
}

static std::string readFile(const Twine &path) {
  auto buffer = llvm::MemoryBuffer::getFile(path);
  return buffer ? (*buffer)->getBuffer().str() : "";
}

static LogicalResult runTool(Location loc, StringRef folder,
                             ArrayRef<StringRef> command) {
  std::string tool = nv::findInToolkit("bin/" + command[0].str()),
              logPath = (folder + "/" + command[0] + ".log").str(), problem;
  int status = llvm::sys::ExecuteAndWait(tool, command, std::nullopt,
                                         {std::nullopt, logPath, logPath}, 0, 0,
                                         &problem);
  std::string log = StringRef(problem + readFile(logPath)).trim().str();
  if (status)
    return emitError(loc) << command[0] << " failed: " << log;
  if (!log.empty())
    emitWarning(loc) << log;
  return success();
}

std::optional<std::string> nv::assemble(Location loc, StringRef ptx,
                                        StringRef chip, int level,
                                        StringRef flags, bool asFatbin) {
  SmallString<128> folder;
  std::error_code error = fs::createUniqueDirectory("nvgpu", folder);
  if (error) {
    emitError(loc) << "cannot make a temporary folder: " << error.message();
    return std::nullopt;
  }
  llvm::scope_exit clean([&] { (void)fs::remove_directories(folder); });
  llvm::BumpPtrAllocator allocator;
  llvm::StringSaver text(allocator);
  StringRef source = text.save(folder + "/kernels.ptx"),
            cubin = text.save(folder + "/kernels.cubin"),
            fatbin = text.save(folder + "/kernels.fatbin");
  if (llvm::Error problem = llvm::writeToOutput(source, [&](raw_ostream &file) {
        file << ptx;
        return llvm::Error::success();
      })) {
    emitError(loc) << toString(std::move(problem));
    return std::nullopt;
  }

  StringRef cubinChip = getCubinChip(chip);
  SmallVector<StringRef> command{
      "ptxas", "--gpu-name", cubinChip, "--opt-level", text.save(Twine(level)),
      source,  "-o",         cubin};
  SmallVector<const char *> extra;
  llvm::cl::TokenizeGNUCommandLine(flags, text, extra);
  llvm::append_range(command, extra);
  if (failed(runTool(loc, folder, command)))
    return std::nullopt;
  if (!asFatbin) {
    if (cubinChip != chip)
      emitWarning(loc) << "ptxas cannot assemble for " << chip
                       << ", so this cubin is for " << cubinChip
                       << "; a fatbin runs on both, as it holds the PTX too";
    return readFile(cubin);
  }
  auto image = [&](StringRef kind, StringRef sm, StringRef file) {
    return text.save("--image3=kind=" + kind + ",sm=" + sm.drop_front(3) +
                     ",file=" + file);
  };
  if (failed(runTool(loc, folder,
                     {"fatbinary", "-64", "--create", fatbin,
                      image("elf", cubinChip, cubin),
                      image("ptx", chip, source)})))
    return std::nullopt;
  return readFile(fatbin);
}
