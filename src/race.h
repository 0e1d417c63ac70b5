#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace opsel::runtime {

// Finds which of several candidates is fastest, in little time and on a noisy machine. They are
// timed in interleaved rounds, so that drift affects all alike, and clear losers drop out.
// It knows them only by number, and time only through its Track.
class Race {
 public:
  class Track {
   public:
    // The mean of this many calls in a row.
    virtual double seconds_per_call(int candidate, std::int64_t calls) = 0;
    // Running totals: the time that has passed, and that our threads have waited for a core.
    virtual double now() = 0;
    virtual double seconds_waited() = 0;

   protected:
    ~Track() = default;
  };

  struct Rules {
    double seconds;            // To spend on rounds, unless the outcome is clear sooner.
    bool drops_losers = true;  // Otherwise all of the time is used.
    // Long beside the clock's own cost, but so short that most samples meet no interrupt.
    double sample_seconds = 150e-6;
  };

  struct Entry {
    double first_seconds;       // Of one call, as a guide to the length of a sample.
    bool is_eligible = true;    // If so, only other eligible candidates can put it out.
    bool is_incumbent = false;  // It is timed well enough to be compared, however far behind.
  };

  struct Result {
    double seconds;
    double noise;    // The standard error of `seconds`, as a fraction of it.
    double fastest;  // The best sample.
  };

  Race(Track& track, const Rules& rules) : track_(track), rules_(rules) {}

  // One for each entry. Call it once.
  std::vector<Result> run(const std::vector<Entry>& entries);
  // Whether other work kept our threads from their cores all along, so that the results say little
  // about a quiet machine.
  bool was_crowded() const { return was_crowded_; }

 private:
  struct Runner {
    Entry entry;
    std::vector<double> samples = {};
    // Who put it out, and how many times slower it was then.
    std::optional<std::size_t> beaten_by = {};
    double behind = 1;

    bool is_running() const { return !beaten_by; }
    // Its first call stands in until it has samples.
    std::span<const double> times() const {
      return samples.empty() ? std::span(&entry.first_seconds, 1) : samples;
    }
  };

  void run_round();
  bool run_heat();
  void drop_losers();
  bool has_a_chance(const Runner& runner, double rival) const;
  bool is_over(double elapsed) const;
  double seconds_of(const Runner& runner) const;

  Track& track_;
  Rules rules_;
  std::vector<Runner> runners_;
  int rounds_ = 0;
  bool was_crowded_ = false;
};

}  // namespace opsel::runtime
