// Racing and ranking, on a simulated clock.

#include "src/race.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <random>

#include "src/ranking.h"

namespace opsel::runtime {
namespace {

class SimulatedTrack final : public Race::Track {
 public:
  explicit SimulatedTrack(std::vector<double> microseconds, unsigned seed = 1)
      : spent(microseconds.size()), microseconds_(std::move(microseconds)), random_(seed) {}

  // The first is the incumbent.
  std::vector<Race::Result> race(const Race::Rules& rules = {0.1}) {
    std::vector<Race::Entry> entries;
    entries.reserve(microseconds_.size());
    for (std::size_t i = 0; i < microseconds_.size(); ++i) {
      entries.push_back({microseconds_[i] * 1.3e-6, i != ineligible, i == 0});
    }
    Race race(*this, rules);
    std::vector<Race::Result> results = race.run(entries);
    was_crowded = race.was_crowded();
    return results;
  }

  double seconds_per_call(int candidate, std::int64_t calls) override {
    const double quiet = microseconds_[candidate] * 1e-6 * drift(now_) * scatter_(random_);
    // Crowding slows only the incumbent, as if it alone were threaded.
    const bool is_crowded = now_ < crowded_until;
    const double each = quiet * (is_crowded && candidate == 0 ? 2 : 1) * (spike_(random_) ? 5 : 1);
    const double total = each * static_cast<double>(calls);
    now_ += total;
    spent[candidate] += total;
    if (is_crowded && is_waiting_visible) waited_ += total;
    return each;
  }
  double now() override { return now_; }
  double seconds_waited() override { return waited_; }

  std::function<double(double)> drift = [](double) { return 1; };
  double crowded_until = 0;
  bool is_waiting_visible = true;
  std::size_t ineligible = SIZE_MAX;
  std::vector<double> spent;
  bool was_crowded = false;

 private:
  std::vector<double> microseconds_;
  std::mt19937 random_;
  std::uniform_real_distribution<double> scatter_{0.98, 1.02};
  std::bernoulli_distribution spike_{0.05};
  double now_ = 0;
  double waited_ = 0;
};

std::ptrdiff_t winner(const std::vector<Race::Result>& results) {
  return std::ranges::min_element(results, {}, &Race::Result::seconds) - results.begin();
}

TEST(Race, FindsASmallLeadThroughNoiseSpikesAndDrift) {
  int found = 0;
  for (unsigned seed = 0; seed < 100; ++seed) {
    SimulatedTrack track({104, 150, 100, 105, 130, 110}, seed);
    track.drift = [](double now) { return 1 + 5 * now; };
    found += static_cast<int>(winner(track.race()) == 2);
  }
  EXPECT_GE(found, 99);
}

TEST(Race, DropsClearLosersEarly) {
  SimulatedTrack track({1000, 1005, 2000, 9000});
  const auto results = track.race();
  EXPECT_LT(track.spent[2], track.spent[0] / 4);
  EXPECT_EQ(track.spent[3], 0);
  EXPECT_NEAR(results[2].seconds, 2e-3, 1e-4);
}

TEST(Race, ALoserNeverWinsThroughASpeedChangeAfterItsExit) {
  for (const double early : {0.2, 5.0}) {
    for (const double until : {0.0005, 0.002, 0.005}) {
      SimulatedTrack track({100, 100, 200, 400});
      track.drift = [=](double now) { return now < until ? early : 1; };
      EXPECT_LT(winner(track.race()), 2) << early << " until " << until;
    }
  }
}

TEST(Race, AnIneligibleLeaderPutsOutNoEligibleCandidate) {
  SimulatedTrack track({1000, 950, 100});
  track.ineligible = 2;
  const auto results = track.race();
  EXPECT_LT(results[1].seconds, results[0].seconds);
  EXPECT_LT(results[1].noise, 0.02);
}

TEST(Race, WaitsOutAPassingDisturbance) {
  SimulatedTrack track({100, 130});
  track.crowded_until = 0.05;
  EXPECT_EQ(winner(track.race()), 0);
  EXPECT_FALSE(track.was_crowded);
}

TEST(Race, AnEarlySpellThatFavoursARivalDoesNotDecide) {
  SimulatedTrack track({100, 110});
  track.crowded_until = 0.02;
  track.is_waiting_visible = false;
  EXPECT_EQ(winner(track.race()), 0);
}

TEST(Race, EndsAndSaysSoOnACrowdedMachine) {
  SimulatedTrack track({100, 130});
  track.crowded_until = 1000;
  track.race();
  EXPECT_TRUE(track.was_crowded);
  EXPECT_LT(track.now(), 0.3);
}

TEST(Race, GivesVerySlowCallsFewRounds) {
  SimulatedTrack track({1e6, 1e6});
  track.race();
  EXPECT_LT(track.now(), 13);
}

std::string ranked(std::vector<cache::Candidate> candidates, std::vector<Incumbent> incumbents) {
  rank(candidates, incumbents);
  std::string order;
  for (const cache::Candidate& candidate : candidates) order += candidate.choice;
  return order;
}

cache::Candidate timed(const char* choice, double seconds, double spread = 0,
                       const char* failure = "") {
  return {choice, "1", "", failure, seconds, spread};
}

TEST(Ranking, TheHeuristicYieldsOnlyToAGainBeyondTheNoise) {
  const std::vector<Incumbent> h = {{"h", INFINITY}};
  EXPECT_EQ(ranked({timed("h", 100), timed("a", 99)}, h), "ha");
  EXPECT_EQ(ranked({timed("h", 100), timed("a", 96)}, h), "ah");
  EXPECT_EQ(ranked({timed("h", 100, 0.03), timed("a", 96)}, h), "ha");
  EXPECT_EQ(ranked({timed("h", 100), timed("a", 90, 0.1), timed("b", 95), timed("c", 101)}, h),
            "bhac");
}

TEST(Ranking, DoubtfulTimingsMustClearTheBar) {
  EXPECT_EQ(ranked({timed("h", 100), timed("a", 60), timed("b", 30)}, {{"h", 40}}), "bha");
}

TEST(Ranking, AWrongIncumbentComesLast) {
  EXPECT_EQ(ranked({timed("h", 0, 0, "wrong"), timed("a", 99)}, {{"h", INFINITY}}), "ah");
}

TEST(Ranking, APolicysOwnHeuristicKeepsItsPlaceToo) {
  EXPECT_EQ(
      ranked({timed("h", 50), timed("p", 100), timed("a", 99)}, {{"h", INFINITY}, {"p", INFINITY}}),
      "hpa");
}

}  // namespace
}  // namespace opsel::runtime
