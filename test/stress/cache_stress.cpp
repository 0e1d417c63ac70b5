// Times loading and saving as a cache grows. It fails if 100,000 records take 50 ms to load.

#include <algorithm>
#include <chrono>
#include <cstdio>

#include "algo_cache/cache_file.h"
#include "algo_cache/store.h"
#include "test/algo_cache/samples.h"

namespace opsel::test {
namespace {

constexpr int kCandidates = 12;
constexpr int kCheckpoints = 1000;

template <class Work>
double milliseconds(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  const auto elapsed = std::chrono::steady_clock::now() - start;
  return std::chrono::duration<double, std::milli>(elapsed).count();
}

// Prints one row, and returns the median time to load.
double measure(int records) {
  const ScratchFolder folder;
  const auto path = folder / "stress.opsel";
  cache::merge_into_file(path, sample_records(records, kCandidates));
  const double megabytes = static_cast<double>(std::filesystem::file_size(path)) / 1e6;

  std::vector<double> loads(9);
  for (double& load : loads) load = milliseconds([&] { cache::Store().load(path); });
  std::ranges::sort(loads);
  const double load = loads[loads.size() / 2];

  cache::Store store;
  const double checkpoints = milliseconds([&] {
    for (int i = 0; i < kCheckpoints; ++i) {
      store.put(sample_record(records + i, kCandidates));
      store.checkpoint(path);
    }
  });
  const double save = milliseconds([&] { store.save(path); });
  std::printf("%8d %7.1f %9.2f %17.2f %12.0f\n", records, megabytes, load,
              checkpoints / kCheckpoints, save);
  return load;
}

}  // namespace
}  // namespace opsel::test

int main() try {
  std::puts(" records      MB   load ms   ms a new record   rewrite ms");
  opsel::test::measure(1'000);
  opsel::test::measure(10'000);
  return opsel::test::measure(100'000) < 50 ? 0 : 1;
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
