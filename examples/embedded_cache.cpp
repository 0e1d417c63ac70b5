// A tuning cache that travels as bytes, such as inside a model file.
#include <iostream>
#include <opsel/cache.hpp>
#include <string>

int main() try {
  const opsel::Problem problem("matmul a=f32:8x64 b=f32:64x32");
  const opsel::Context tuner;
  opsel::Policy policy{};
  policy.strategy = OPSEL_STRATEGY_PROFILE;
  tuner.plan(problem, policy);
  const std::string bytes = opsel::cache_bytes(tuner);

  const opsel::Context engine;
  opsel::load_cache_bytes(engine, bytes);  // From opsel::cache_bytes, or any cache file.
  opsel::check_cache(engine);              // Throws if a file could not be read or written.
  const opsel::Plan plan = engine.plan(problem);
  const opsel::Counters plans = opsel::counters(engine);
  opsel::flush_record(engine);  // Exact counts now, not only at exit.

  std::cout << plan.choice() << "\nhits: " << plans.hits << ", misses: " << plans.misses << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
