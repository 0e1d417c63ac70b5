#pragma once

#include <span>
#include <string>
#include <vector>

#include "algo_cache/record.h"

namespace opsel::runtime {

// A pick of the heuristic, which keeps its place unless it is clearly beaten.
struct Incumbent {
  std::string choice;
  // A rival must also be under this time. It guards against measurements that cannot be trusted.
  double bar;
};

// Fastest first and wrong ones last, except that an incumbent goes before every rival that does
// not beat it by more than the noise. The first incumbent has the last word.
void rank(std::vector<cache::Candidate>& candidates, std::span<const Incumbent> incumbents);

}  // namespace opsel::runtime
