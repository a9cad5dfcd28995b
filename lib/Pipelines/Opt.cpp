// nvgpu-opt is upstream's driver, but for how it reads and writes its files.

#include "mlir-nvgpu/Pipelines/Opt.h"

#include "mlir-nvgpu/Pipelines/Nesting.h"
#include "mlir-nvgpu/Pipelines/Pipelines.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/ToolOutputFile.h"

using namespace mlir;
using llvm::MemoryBuffer;

static LogicalResult refuse(const Twine &message) {
  llvm::errs() << "nvgpu-opt: error: " << message << "\n";
  return failure();
}

static LogicalResult checkNesting(llvm::MemoryBufferRef text) {
  std::optional<nv::TextError> error = nv::findDeepNesting(text.getBuffer());
  if (!error)
    return success();
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(MemoryBuffer::getMemBuffer(text), {});
  sources.PrintMessage(
      llvm::SMLoc::getFromPointer(text.getBufferStart() + error->offset),
      llvm::SourceMgr::DK_Error, error->message);
  return failure();
}

/// Null after an error.
static std::unique_ptr<MemoryBuffer> readInput(StringRef path) {
  if (path == "-" && llvm::sys::Process::StandardInIsUserInput())
    llvm::errs() << "nvgpu-opt: reading standard input; end it with Ctrl-D\n";
  std::string error;
  std::unique_ptr<MemoryBuffer> file = openInputFile(path, &error);
  if (!file) {
    (void)refuse(error);
    return nullptr;
  }
  if (isBytecode(*file))
    return file;
  StringRef text = file->getBuffer(), name = file->getBufferIdentifier();
  if (llvm::hasUTF16ByteOrderMark({text.data(), text.size()})) {
    (void)refuse(name + " is in UTF-16; save it as UTF-8");
    return nullptr;
  }
  if (text.consume_front("\xEF\xBB\xBF"))
    file = MemoryBuffer::getMemBufferCopy(text, name);
  return succeeded(checkNesting(*file)) ? std::move(file) : nullptr;
}

static LogicalResult writeOutput(StringRef path, StringRef contents) {
  std::string error;
  std::unique_ptr<llvm::ToolOutputFile> file = openOutputFile(path, &error);
  if (!file)
    return refuse(error);
  file->os() << contents;
  file->os().flush();
  if (std::error_code code = file->os().error()) {
    file->os().clear_error();
    return refuse("cannot write '" + path + "': " + code.message());
  }
  file->keep();
  return success();
}

int nv::runOpt(int argc, char **argv) {
  DialectRegistry registry;
  registerDialects(registry);
  auto [inputPath, outputPath] = registerAndParseCLIOptions(
      argc, argv, "Runs passes on MLIR with the nvgpu dialect\n", registry);
  llvm::InitLLVM process(argc, argv);
  llvm::setBugReportMsg(
      "This is a fault in mlir-nvgpu. Please report it, with the input.\n");
  auto config = MlirOptMainConfig::createFromCLOptions();
  std::unique_ptr<MemoryBuffer> input =
      config.shouldShowDialects() || config.shouldListPasses()
          ? MemoryBuffer::getMemBuffer("")
          : readInput(inputPath);
  if (!input)
    return EXIT_FAILURE;
  if (outputPath == "-")
    return asMainReturnCode(
        MlirOptMain(llvm::outs(), std::move(input), registry, config));
  // A run that fails leaves the file, which may be its input, as it was.
  std::string output;
  llvm::raw_string_ostream stream(output);
  if (failed(MlirOptMain(stream, std::move(input), registry, config)))
    return EXIT_FAILURE;
  return asMainReturnCode(writeOutput(outputPath, output));
}
