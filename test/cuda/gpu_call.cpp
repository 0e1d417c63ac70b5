#include "test/cuda/gpu_call.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>

#include "dnn/core/accelerator.h"
#include "dnn/core/verify.h"
#include "test/conformance/guarded_memory.h"

namespace opsel::test {
namespace {

// These tests are for CUDA even when nothing asks for it, and the harness skips them without a GPU.
[[maybe_unused]] const int kDefaultDevice = setenv("OPSEL_TEST_DEVICE", "cuda", /*replace=*/0);

}  // namespace

std::unique_ptr<runtime::Context> gpu_context(opsel_strategy strategy, const char* device) {
  opsel_context_options options{};
  options.device = device != nullptr ? device : std::getenv("OPSEL_TEST_DEVICE");
  options.cache = "";
  options.strategy = strategy;
  options.log_level = OPSEL_LOG_ERROR;
  return std::make_unique<runtime::Context>(options);
}

bool is_emulated() { return contexts().front()->device().key().starts_with("Emulated"); }

Stream::Stream(unsigned flags) {
  EXPECT_EQ(cudaStreamCreateWithFlags(&stream_, flags), cudaSuccess);
}

GpuCall::GpuCall(const runtime::Context& context, std::string_view text)
    : device_(context.device()), problem_(parse(text)) {
  for (const dnn::Operand& operand : problem_.operands) {
    const std::int64_t bytes = operand.layout.extent().size();
    host_data_.push_back(host_.emplace_back(bytes).data());
    buffers_.push_back(device_.allocate(bytes, dnn::Device::Use::kData));
    arguments_.push_back({buffers_.back().get(), nullptr});
  }
  refill(1);
}

void GpuCall::upload(int operand) const {
  device_.accelerator()->copy(buffers_[operand].get(), host_data_[operand],
                              std::ssize(host_[operand]));
}

void GpuCall::refill(std::uint64_t seed) {
  dnn::Random random(seed);
  for (int i = 0; i < problem_.size(); ++i) {
    std::ranges::fill(host_[i], kPoison);
    if (!problem_.is_output(i)) problem_.op->fill(problem_, i, host_data_[i], random);
    upload(i);
  }
}

void GpuCall::set(int operand, const std::vector<std::int64_t>& values) {
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    dnn::store(problem_.operands[operand].layout.dtype, host_data_[operand], i, values[i]);
  }
  upload(operand);
}

void GpuCall::prepare(const runtime::Executable& executable) {
  workspace_ = device_.allocate(executable.workspace(), dnn::Device::Use::kData);
}

void GpuCall::execute(const runtime::Executable& executable, void* stream) const {
  executable.execute(arguments_, workspace_.get(), executable.workspace(), stream);
}

void GpuCall::download(void* stream) {
  ASSERT_EQ(cudaStreamSynchronize(static_cast<cudaStream_t>(stream)), cudaSuccess);
  for (int i = 0; i < problem_.size(); ++i) {
    if (!problem_.is_output(i)) continue;
    device_.accelerator()->copy(host_data_[i], buffers_[i].get(), std::ssize(host_[i]));
  }
}

std::string GpuCall::mismatch(void* stream) {
  download(stream);
  return dnn::Expectation(problem_, host_data_, 1e7).find_mismatch(host_data_);
}

}  // namespace opsel::test
