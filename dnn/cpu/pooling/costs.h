// Which algorithm is quickest depends on how rows, channels and windows fit a vector. So each
// counts the work that it would do, and the heuristic takes the cheapest.
#pragma once

#include <cstdint>

#include "dnn/core/device.h"
#include "dnn/core/dims.h"
#include "dnn/ops/pooling/pooling.h"

namespace opsel::dnn::cpu::pooling {

// Counts of vectors, but for the last three.
struct Work {
  double taps = 0;    // Elements that are read into a state.
  double merges = 0;  // Of two states.
  double shuffles =
      0;  // For each source. Without AVX-512, lanes of other than 32 bits count thrice.
  double carriers = 0;  // Read or written.
  double results = 0;
  double partials = 0;  // Accesses to part of a vector, among those above.
  double moves = 0;     // In a transposition, by 64 bytes.
  double loops = 0;     // That begin.
  double calls = 0;     // Of a kernel.
  double scalars = 0;   // Elements or taps that are handled one at a time.

  Work operator+(const Work& other) const;
  Work operator*(double times) const;
};

// As a count of partials. Without mask registers, most such loads just read on.
inline double partial_load(Isa isa) { return isa >= Isa::kAvx512 ? 1 : 0.1; }

// Roughly what one thread takes.
double nanoseconds_for(const Work& work, const Pooling& pooling, Isa isa);

// How many steps of `at_a_time` cover the items, as a count of work.
inline double steps(std::int64_t items, std::int64_t at_a_time = 1) {
  return static_cast<double>(ceil_div(items, at_a_time));
}

}  // namespace opsel::dnn::cpu::pooling
