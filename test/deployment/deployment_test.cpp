// Record, tune and deploy, as a host does it: through the shared library.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "opsel/cache.hpp"
#include "test/algo_cache/samples.h"

namespace opsel::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Property;
using testing::Throws;

constexpr const char* kProblem = "matmul a=f32:4x32 b=f32:32x16";

Context open(const std::filesystem::path& cache, const std::filesystem::path& record = {}) {
  ContextOptions options{};
  options.cache = cache.c_str();
  options.base_cache = "";
  options.record = record.c_str();
  options.strategy = OPSEL_STRATEGY_CACHED;
  options.log_level = OPSEL_LOG_OFF;
  return Context(options);
}

void tune(const Context& context, const Problem& problem) {
  Policy policy{};
  policy.strategy = OPSEL_STRATEGY_PROFILE;
  context.survey(problem, policy);
}

auto fails(opsel_status status, const char* cause) {
  return Throws<Error>(
      AllOf(Property(&Error::status, status), Property(&Error::what, HasSubstr(cause))));
}

// Uses both plans and one-shot calls.
void run_engine(const Context& context) {
  const std::vector<float> ones(1024, 1);
  std::vector<float> out(1024);
  std::vector<std::byte> workspace;
  const Plan plan = context.plan("matmul a=f32:2x3x32 b=f32:32x16:t:const");
  const Packed weights = plan.pack("b", ones.data());
  for (int layer = 0; layer < 3; ++layer)
    plan.execute({ones.data(), weights, out.data()}, workspace);
  for (int step = 0; step < 5; ++step) {
    context.run("matmul", {{"a", OPSEL_F32, {4, 32}, ones.data()},
                           {"b", OPSEL_F32, {32, 16}, ones.data()},
                           {"out", OPSEL_F32, {4, 16}, out.data()}});
  }
  EXPECT_EQ(out[0], 32);
}

class Deployment : public testing::Test {
 protected:
  ScratchFolder folder;
  std::filesystem::path cache = folder / "model.opsel";
};

TEST_F(Deployment, AnEngineHasOnlyHitsAfterItsRecordingIsTuned) {
  run_engine(open(cache, folder / "ran.txt"));
  const std::string recorded = contents_of(folder / "ran.txt");
  EXPECT_EQ(recorded,
            "matmul a=f32:2x3x32 b=f32:32x16:t:const count=3\n"
            "matmul a=f32:4x32 b=f32:32x16 count=5\n");
  std::istringstream lines(recorded);
  for (std::string line; std::getline(lines, line);)
    tune(open(cache), line.substr(0, line.rfind(' ')));

  const Context engine = open(cache);
  run_engine(engine);
  EXPECT_THAT(counters(engine), testing::FieldsAre(2, 0, 0, 0, 0));
}

TEST_F(Deployment, ARecordingKeepsRecentOffsetsToTuneWith) {
  const Context engine = open("", folder / "ran.txt");
  const Plan plan = engine.plan("segment_matmul x=f32:5x2 ptr=i32:3 w=f32:2x2x2");
  const std::vector<float> ones(10, 1);
  std::vector<float> out(10);
  std::vector<std::byte> workspace;
  for (const int split : {0, 4, 1}) {
    const std::array offsets = {0, split, 5};
    plan.execute({ones.data(), offsets.data(), ones.data(), out.data()}, workspace);
  }
  flush_record(engine);
  EXPECT_EQ(contents_of(folder / "ran.txt"),
            "segment_matmul x=f32:5x2 ptr=i32:3:v0,4,5 w=f32:2x2x2 count=3\n");
}

TEST_F(Deployment, ACacheTravelsAsUnalignedBytes) {
  const Context tuner = open("");
  tune(tuner, kProblem);
  const std::string model = "x" + cache_bytes(tuner);
  const std::string_view embedded = std::string_view(model).substr(1);

  const Context engine = open("");
  EXPECT_THAT([&] { load_cache_bytes(engine, embedded.substr(0, 100)); },
              fails(OPSEL_BAD_CACHE, "cut short"));
  EXPECT_EQ(engine.plan(kProblem).source(), OPSEL_FROM_HEURISTIC);
  load_cache_bytes(engine, embedded);
  EXPECT_EQ(engine.plan(kProblem).source(), OPSEL_FROM_CACHE);
  EXPECT_EQ(cache_bytes(engine), embedded);
}

TEST_F(Deployment, TheHostIsToldWhyItsCacheIsNotUsed) {
  write_file(cache, resealed(cache_bytes(open("")), 2));
  const Context engine = open(cache);
  run_engine(engine);
  EXPECT_THAT([&] { check_cache(engine); }, fails(OPSEL_BAD_CACHE, "newer opsel"));
  EXPECT_THAT([&] { engine.save_cache(); }, fails(OPSEL_BAD_CACHE, "newer opsel"));

  const Context homeless = open(folder / "missing/model.opsel");
  EXPECT_NO_THROW(check_cache(homeless));
  tune(homeless, kProblem);
  EXPECT_THAT([&] { check_cache(homeless); }, fails(OPSEL_IO_ERROR, "No such file or directory"));
}

TEST_F(Deployment, AFilterThatThrowsRemovesNothingMore) {
  const Context context = open(cache);
  tune(context, kProblem);
  const std::string before = contents_of(cache);
  const auto filter = [](const CacheRecord&) -> bool { throw std::out_of_range("mine"); };
  EXPECT_THROW(prune_cache(context, cache, filter), std::out_of_range);
  EXPECT_TRUE(contents_of(cache) == before);
}

TEST_F(Deployment, NullArgumentsAreRefused) {
  const Context context = open(cache);
  context.save_cache();
  const char* const no_path = nullptr;
  for (const opsel_status status :
       {opsel_context_cache_status(nullptr), opsel_context_flush_record(nullptr),
        opsel_context_counters(context.get(), nullptr),
        opsel_context_load_bytes(context.get(), nullptr, 8),
        opsel_context_save_bytes(context.get(), nullptr, nullptr),
        opsel_cache_list(context.get(), cache.c_str(), nullptr, nullptr),
        opsel_cache_prune(context.get(), cache.c_str(), nullptr, nullptr),
        opsel_cache_merge(&no_path, 1, cache.c_str(), nullptr)}) {
    EXPECT_EQ(status, OPSEL_INVALID_ARGUMENT);
  }
}

}  // namespace
}  // namespace opsel::test
