#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "src/executable.h"
#include "test/conformance/harness.h"

namespace opsel::test {

// A context of its own, on the GPU under test unless `device` is given.
std::unique_ptr<runtime::Context> gpu_context(opsel_strategy strategy = OPSEL_STRATEGY_HEURISTIC,
                                              const char* device = nullptr);
bool is_emulated();

// A stream of the test's own, as a host program would have.
class Stream {
 public:
  explicit Stream(unsigned flags = cudaStreamNonBlocking);
  Stream(const Stream&) = delete;
  ~Stream() { cudaStreamDestroy(stream_); }
  cudaStream_t get() const { return stream_; }

 private:
  cudaStream_t stream_ = nullptr;
};

// One problem's operands on a GPU, and their host copies. None may be constant.
class GpuCall {
 public:
  GpuCall(const runtime::Context& context, std::string_view text);

  const dnn::Problem& problem() const { return problem_; }
  const std::vector<opsel_argument>& arguments() const { return arguments_; }

  // Gives the inputs new random values, and poisons the outputs.
  void refill(std::uint64_t seed);
  // Replaces the first elements of a dense input.
  void set(int operand, const std::vector<std::int64_t>& values);
  void replace(int operand, const void* data) { arguments_[operand].data = data; }
  // Gives it a workspace, so that `execute` need not allocate.
  void prepare(const runtime::Executable& executable);
  void execute(const runtime::Executable& executable, void* stream) const;
  // Waits for the stream, and fetches the outputs.
  void download(void* stream);
  std::span<const std::byte> output() const { return host_.back(); }
  // Downloads them, and returns how the outputs differ from the reference, or nothing.
  std::string mismatch(void* stream);

 private:
  void upload(int operand) const;

  const dnn::Device& device_;
  dnn::Problem problem_;
  std::vector<std::vector<std::byte>> host_;
  std::vector<void*> host_data_;
  std::vector<dnn::Buffer> buffers_;
  std::vector<opsel_argument> arguments_;
  dnn::Buffer workspace_;
};

}  // namespace opsel::test
