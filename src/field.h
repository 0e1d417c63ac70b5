#pragma once

#include <deque>
#include <vector>

#include "algo_cache/record.h"
#include "src/executable.h"
#include "src/race.h"
#include "src/trial.h"

namespace opsel::runtime {

// A candidate as the cache stores it, not yet timed.
cache::Candidate describe(const Planned& planned);

inline bool is_naive(const Planned& planned) { return (planned.traits & OPSEL_NAIVE) != 0; }
// A naive plan that would take more than about a second.
bool is_too_slow_to_run(const Planned& planned, const dnn::Problem& problem);

// The candidates for one canonical problem, each checked before it may race.
class Field final : private Race::Track {
 public:
  struct Entrant {
    Executable executable;
    cache::Candidate result;
    Race::Entry entry;
    double fastest = 0;
  };

  Field(const Context& context, const dnn::Problem& problem, const Trial::Setting& setting)
      : context_(context), problem_(problem), trial_(context, problem, setting) {}

  // Runs and checks it. Fails as out of memory if there is no room for its workspace or weights.
  Entrant& enter(Planned planned);
  // Times those that were right. Returns whether the machine was crowded.
  bool race(const Race::Rules& rules);
  const std::deque<Entrant>& entrants() const { return entrants_; }

 private:
  double seconds_per_call(int candidate, std::int64_t calls) override;
  double now() override;
  double seconds_waited() override;

  const Context& context_;
  const dnn::Problem& problem_;
  Trial trial_;
  std::deque<Entrant> entrants_;
  std::vector<Entrant*> racing_;
};

}  // namespace opsel::runtime
