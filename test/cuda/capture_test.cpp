#include <gtest/gtest.h>

#include <array>
#include <functional>
#include <set>
#include <string>

#include "dnn/core/algorithm.h"
#include "src/heuristic.h"
#include "src/one_shot.h"
#include "test/cuda/gpu_call.h"

namespace opsel::test {
namespace {

// Captures in the strictest mode, in which any allocation or wait is an error.
class Graph {
 public:
  Graph(cudaStream_t stream, const std::function<void()>& queue) : stream_(stream) {
    EXPECT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
    EXPECT_NO_THROW(queue());
    EXPECT_EQ(cudaStreamEndCapture(stream, &graph_), cudaSuccess);
    EXPECT_EQ(cudaGraphInstantiate(&runnable_, graph_, 0), cudaSuccess);
  }
  Graph(const Graph&) = delete;
  ~Graph() {
    cudaGraphExecDestroy(runnable_);
    cudaGraphDestroy(graph_);
  }

  // New data, offsets and indices among it, must give new results.
  void expect_replays(GpuCall& call) const {
    for (const int seed : {2, 3}) {
      call.refill(seed);
      EXPECT_EQ(cudaGraphLaunch(runnable_, stream_), cudaSuccess);
      EXPECT_EQ(call.mismatch(stream_), "");
    }
  }

 private:
  cudaStream_t stream_;
  cudaGraph_t graph_ = nullptr;
  cudaGraphExec_t runnable_ = nullptr;
};

TEST(Capture, EveryAlgorithmThatClaimsItCanBeReplayed) {
  const auto context = gpu_context();
  const Stream stream;
  std::set<std::string> captured;
  for (const char* text : {
           "matmul a=bf16:3x40x64 b=bf16:3x64x136 bias=bf16:136 activation=silu",
           "matmul a=f16:40x64:s130x2 b=f16:64x24 bias=f16:24",
           "segment_matmul x=bf16:200x32 ptr=i32:6 w=bf16:5x32x40 bias=bf16:5x40",
           "segment_matmul_weight_grad x=f32:200x32 ptr=i64:6 grad=f32:200x40",
           "grouped_matmul a=f16:9x16 b=f16:16x24 a=f16:70x8 b=f16:8x8",
           "max_pool x=f32:2x3x20x20 kernel=9x9 stride=2 indices=true",
           "avg_pool x=bf16:2x16x9x9:nhwc kernel=3x3",
           "max_pool_backward grad=f32:2x3x5x5 indices=i64:2x3x5x5 size=10x10",
           "cumsum x=i32:9000 dim=0",
           "sum x=f32:9000",
           "logsumexp x=f32:300x20 dim=0",
       }) {
    GpuCall call(*context, text);
    const dnn::Problem canonical = call.problem().canonical();
    for (runtime::Planned& planned :
         runtime::plan_all(*context, canonical, {.required = OPSEL_CAPTURE_SAFE})) {
      if (!planned.refusal.empty()) continue;
      SCOPED_TRACE(dnn::concat(text, ": ", planned.choice.text()));
      captured.insert(planned.choice.algorithm);
      const runtime::Executable executable(*context, call.problem(), canonical, std::move(planned));
      call.prepare(executable);
      Graph(stream.get(), [&] { call.execute(executable, stream.get()); }).expect_replays(call);
    }
  }
  for (const dnn::Registry::Row& row : context->device().registry().rows()) {
    for (const dnn::Algorithm* algorithm : row.algorithms) {
      const std::string name(algorithm->name());
      EXPECT_EQ(captured.contains(name), name != "cublas_grouped" && name != "nothing") << name;
    }
  }
}

TEST(Capture, OneShotCallsMeasureOnlyOutsideIt) {
  const auto context = gpu_context(OPSEL_STRATEGY_PROFILE);
  runtime::OneShot one_shot(*context);
  GpuCall call(*context, "cumsum x=f32:20000 dim=0");
  const std::int64_t length = 20000;
  const std::array<opsel_operand, 2> operands = {
      {{"x", OPSEL_F32, 1, &length, nullptr, 0}, {"out", OPSEL_F32, 1, &length, nullptr, 0}}};
  const opsel_attribute dim{"dim", "0"};
  const Stream stream;
  const auto run = [&] {
    one_shot.run({"cumsum", operands.data(), 2, &dim, 1}, call.arguments().data(), nullptr,
                 stream.get());
  };

  Graph(stream.get(), run).expect_replays(call);
  EXPECT_TRUE(context->records().store().empty());

  call.refill(4);
  run();
  EXPECT_EQ(call.mismatch(stream.get()), "");
  EXPECT_FALSE(context->records().store().empty());
}

// Making a plan names no stream. A capture that it cannot see must survive its measuring.
TEST(Capture, PlanningDoesNotSpoilIt) {
  for (const unsigned flags : {cudaStreamDefault, cudaStreamNonBlocking}) {
    const auto context = gpu_context(OPSEL_STRATEGY_PROFILE);
    GpuCall call(*context, "amax x=f32:50x60 dim=1");
    const Stream stream(flags);
    const runtime::Policy policy{.strategy = OPSEL_STRATEGY_PROFILE, .workspace_limit = 0};
    Graph(stream.get(), [&] {
      call.execute(runtime::make_executable(*context, call.problem(), policy), stream.get());
    }).expect_replays(call);
    EXPECT_EQ(context->records().store().empty(), flags == cudaStreamDefault);
  }
}

}  // namespace
}  // namespace opsel::test
