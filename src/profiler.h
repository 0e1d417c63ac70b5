#pragma once

#include <cstdint>

#include "src/context.h"
#include "src/policy.h"

namespace opsel::runtime {

struct Tuning {
  bool cold = false;  // Weights come from memory, not from the processor's caches.
  bool force = false;
  std::uint64_t count = 1;
  double seconds = 0;  // A guide to how long to spend on close calls. 0 picks a default.
};

enum class Tuned : std::uint8_t { kAlready, kFirstTime, kAgain };

// Gives a canonical problem a record unless it has a fresh one. All that the device has is raced,
// so that the record serves every policy, but what meets `policy` is timed with most care.
// One problem is measured at a time, since two would disturb each other.
// Fails as out of memory or unavailable, before anything runs, if the problem is too large.
Tuned tune(Context& context, const dnn::Problem& problem, const Policy& policy,
           const Tuning& tuning);

}  // namespace opsel::runtime
