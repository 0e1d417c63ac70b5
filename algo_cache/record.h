#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace opsel::cache {

// One measured choice. All of it is text and numbers: the cache knows no operator or algorithm.
struct Candidate {
  std::string choice;         // "bf16_via_f32(packed[mc=96])"
  std::string revisions;      // Of each algorithm in the choice. It is stale when they differ.
  std::string packed_format;  // Empty without constant operands.
  std::string failure;        // How its result was wrong. Empty for one that may be picked.
  double seconds = 0;
  double spread = 0;  // The noise in `seconds`, as a fraction of it.
  std::uint64_t workspace = 0;
  std::uint32_t traits = 0;

  bool operator==(const Candidate&) const = default;
};

// Everything measured for one problem on one machine, so that a new policy needs no retuning.
struct Record {
  std::string machine;                // The model, instruction set and thread count.
  std::string problem;                // Its key.
  std::string heuristic;              // The choice that was made without tuning.
  std::vector<Candidate> candidates;  // Best first.
  std::uint64_t bucket = 0;           // Shared by problems that may borrow each other's choice.
  double work = 0;                    // Places it in its bucket: neighbours have similar work.
  std::uint64_t count = 1;            // How often its workload runs it.
  std::int64_t tuned_at = 0;          // Nanoseconds since 1970. In a merge the later record wins.
  std::string device = {};            // Its kind: "cpu".
  std::string lineup = {};  // The algorithms that were available, so that a new one is noticed.

  bool operator==(const Record&) const = default;
};

}  // namespace opsel::cache
