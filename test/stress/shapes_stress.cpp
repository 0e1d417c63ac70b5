// Plans 100,000 distinct shapes beside a few tuned ones. It fails if any is profiled, or if memory
// keeps growing.

#include <sys/resource.h>

#include <chrono>
#include <cinttypes>
#include <cstdio>

#include "opsel/cache.hpp"

namespace {

constexpr int kShapes = 100'000;

opsel::Problem linear(std::int64_t rows, std::int64_t columns) {
  return {
      "matmul",
      {{"a", OPSEL_F32, {rows, 256}}, opsel::Tensor("b", OPSEL_F32, {256, columns}).constant()}};
}

double peak_mebibytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

opsel::Context context_without_files() {
  opsel::ContextOptions options{};
  options.cache = options.base_cache = options.record = "";
  options.strategy = OPSEL_STRATEGY_CACHED;
  return opsel::Context(options);
}

// Prints one row, and returns whether all was well.
bool plan_every_shape(const char* label, const opsel::Context& context) {
  std::chrono::duration<double, std::micro> planning{};
  double early_peak = 0;
  for (int i = 0; i < kShapes; ++i) {
    const opsel::Problem problem = linear(1 + i % 500, 300 + i / 500);
    const auto start = std::chrono::steady_clock::now();
    context.plan(problem);
    planning += std::chrono::steady_clock::now() - start;
    if (i == kShapes / 10) early_peak = peak_mebibytes();
  }
  const opsel::Counters counters = opsel::counters(context);
  const double growth = peak_mebibytes() - early_peak;
  std::printf("%-8s %9.2f %9" PRIu64 " %9" PRIu64 " %9" PRIu64 " %11.1f\n", label,
              planning.count() / kShapes, counters.borrowed, counters.misses, counters.profiled,
              growth);
  return counters.profiled == 0 && growth < 16;
}

}  // namespace

int main() try {
  std::puts("cache    us a plan  borrowed    misses  profiled  growth MiB");
  const bool untuned_is_well = plan_every_shape("empty", context_without_files());

  const opsel::Context tuner = context_without_files();
  opsel::Policy profile{};
  profile.strategy = OPSEL_STRATEGY_PROFILE;
  for (int rows = 1; rows <= 512; rows *= 2) tuner.survey(linear(rows, 512), profile);
  const opsel::Context engine = context_without_files();
  opsel::load_cache_bytes(engine, opsel::cache_bytes(tuner));
  return plan_every_shape("tuned", engine) && untuned_is_well ? 0 : 1;
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
