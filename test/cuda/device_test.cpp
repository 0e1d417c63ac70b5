#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#include "dnn/cpu/cpu_device.h"
#include "test/cuda/gpu_call.h"

namespace opsel::test {
namespace {

using testing::HasSubstr;
using testing::StartsWith;
using testing::ThrowsMessage;

constexpr std::string_view kLinear = "matmul a=bf16:24x64 b=bf16:64x40:t bias=bf16:40";

int gpu_count() {
  int count = 0;
  EXPECT_EQ(cudaGetDeviceCount(&count), cudaSuccess);
  return count;
}

runtime::Policy pinned(std::string_view choice) { return {.pin = dnn::Choice::parse(choice)}; }

cache::Store::RecordPtr record_of(runtime::Context& context, const dnn::Problem& problem) {
  return context.records().store().find(context.device().key(), problem.canonical().text());
}

// A module that made operators of its own would find no algorithm for the host's problems.
TEST(Device, ListsTheHostsOwnOperators) {
  EXPECT_TRUE(std::ranges::equal(contexts().front()->device().registry().rows(),
                                 dnn::cpu::registry().rows(), {}, &dnn::Registry::Row::op,
                                 &dnn::Registry::Row::op));
}

TEST(Device, IsFiledUnderItsModelAndLibraries) {
  EXPECT_THAT(contexts().front()->device().key(),
              testing::MatchesRegex(".+, sm_[0-9]+, [0-9]+ SMs, CUDA [0-9.]+, cuBLAS [0-9.]+"));
}

TEST(Device, NamesAGpuThatIsNotThere) {
  const std::string beyond = dnn::concat("cuda:", gpu_count());
  EXPECT_THAT([&] { gpu_context({}, beyond.c_str()); },
              ThrowsMessage<dnn::Error>(StartsWith("there is no GPU")));
  EXPECT_THROW(gpu_context({}, "cuda:-1"), dnn::Error);
}

TEST(Device, EachGpuRunsItsOwnPlansAndLeavesTheCurrentOneAlone) {
  for (int gpu = 0; gpu < gpu_count(); ++gpu) {
    const auto context = gpu_context({}, dnn::concat("cuda:", gpu).c_str());
    GpuCall call(*context, kLinear);
    const auto executable = runtime::make_executable(*context, call.problem(), {});
    call.prepare(executable);
    call.execute(executable, nullptr);
    int current = -1;
    cudaGetDevice(&current);
    EXPECT_EQ(current, 0);
    cudaSetDevice(gpu);
    EXPECT_EQ(call.mismatch(nullptr), "");
    cudaSetDevice(0);
  }
}

// They share cuBLAS's handle, whose stream and workspace are state.
TEST(Device, ThreadsShareAPlanOnStreamsOfTheirOwn) {
  const auto context = gpu_context();
  const auto executable = runtime::make_executable(*context, parse(kLinear), pinned("cublas"));
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      const Stream stream;
      GpuCall call(*context, kLinear);
      call.prepare(executable);
      for (int seed = 0; seed < 10; ++seed) {
        call.refill(seed);
        call.execute(executable, stream.get());
        EXPECT_EQ(call.mismatch(stream.get()), "");
      }
    });
  }
}

TEST(Tuning, RacesAndStoresEachOfCublasLtsCandidates) {
  const auto context = gpu_context();
  const dnn::Problem problem = parse("matmul a=bf16:64x256 b=bf16:256x128:t:const");
  runtime::make_executable(*context, problem, {OPSEL_STRATEGY_PROFILE});
  const auto record = record_of(*context, problem);
  ASSERT_NE(record, nullptr);
  int of_lt = 0;
  for (const cache::Candidate& candidate : record->candidates) {
    EXPECT_EQ(candidate.failure, "") << candidate.choice;
    EXPECT_GT(candidate.seconds, 0) << candidate.choice;
    of_lt += candidate.choice.starts_with("cublaslt[") ? 1 : 0;
  }
  EXPECT_GT(of_lt, 1);

  const auto again = runtime::make_executable(*context, problem, {OPSEL_STRATEGY_CACHED});
  EXPECT_EQ(again.planned().source, OPSEL_FROM_CACHE);
  EXPECT_EQ(again.planned().choice.text(), record->candidates.front().choice);
}

TEST(Tuning, IgnoresAStoredCandidateThatCublasLtDoesNotOffer) {
  const auto context = gpu_context();
  const dnn::Problem problem = parse(kLinear);
  runtime::make_executable(*context, problem, {OPSEL_STRATEGY_PROFILE});
  cache::Record record = *record_of(*context, problem);
  record.candidates.front().choice = "cublaslt[id=9999]";
  ++record.tuned_at;
  context->records().remember(record);
  const auto executable = runtime::make_executable(*context, problem, {OPSEL_STRATEGY_CACHED});
  EXPECT_EQ(executable.planned().source, OPSEL_FROM_HEURISTIC);
}

TEST(Tuning, LeavesOutCandidatesThatRunOutOfMemory) {
  if (!is_emulated()) GTEST_SKIP() << "only the emulator's memory can be made small";
  const auto context = gpu_context();
  const dnn::Device& device = context->device();
  setenv("OPSEL_EMULATED_BYTES", "2000000", /*replace=*/1);
  EXPECT_THAT([&] { device.allocate(4 << 20, dnn::Device::Use::kData); },
              ThrowsMessage<dnn::Error>(HasSubstr("out of memory")));

  const dnn::Problem problem = parse(kLinear);
  runtime::make_executable(*context, problem, {OPSEL_STRATEGY_PROFILE});
  unsetenv("OPSEL_EMULATED_BYTES");
  std::vector<std::string> choices;
  for (const auto& candidate : record_of(*context, problem)->candidates) {
    choices.push_back(candidate.choice);
  }
  EXPECT_THAT(choices, testing::Contains("cublas[workspace_kib=16]"));
  EXPECT_THAT(choices, testing::Not(testing::Contains("cublas[workspace_kib=32768]")));
}

TEST(Policies, MatmulNeedsNoWorkspace) {
  const auto context = gpu_context();
  GpuCall call(*context, kLinear);
  const auto executable =
      runtime::make_executable(*context, call.problem(), {.workspace_limit = 0});
  EXPECT_EQ(executable.planned().choice.algorithm, "cublaslt");
  call.execute(executable, nullptr);
  EXPECT_EQ(call.mismatch(nullptr), "");
}

TEST(Policies, SizesPast32BitsGoToTheCallsThatTakeThem) {
  const auto context = gpu_context();
  const dnn::Problem problem = parse("matmul a=f32:3000000000x2 b=f32:2x2");
  EXPECT_EQ(runtime::make_executable(*context, problem, {}).planned().choice.algorithm, "cublas");
  EXPECT_THAT([&] { runtime::make_executable(*context, problem, pinned("cublaslt")); },
              ThrowsMessage<dnn::Error>(HasSubstr("a size is past 32 bits")));
}

}  // namespace
}  // namespace opsel::test
