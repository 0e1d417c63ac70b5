// release-0.1.opsel was tuned by that release, with its algorithms, revisions and configurations.
// Never regenerate it: add a file for a new release.

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "algo_cache/cache_file.h"
#include "src/chooser.h"
#include "src/staleness.h"
#include "test/conformance/harness.h"

namespace opsel::test {
namespace {

std::vector<cache::Record> released_records() {
  return cache::read_file(OPSEL_TEST_DIR "/src/release-0.1.opsel").value().records();
}

TEST(ReleasedCache, OpensWhole) {
  std::size_t candidates = 0;
  for (const cache::Record& record : released_records()) candidates += record.candidates.size();
  EXPECT_EQ(released_records().size(), 17);
  EXPECT_EQ(candidates, 129);
}

// Whichever candidate had won, it is followed as it was, or else the heuristic's pick runs.
TEST(ReleasedCache, EachCandidateIsFollowedOrGivesWayToTheHeuristic) {
  opsel_context_options options{};
  options.cache = options.base_cache = "";
  options.threads = 2;
  runtime::Context context(options);
  for (cache::Record record : released_records()) {
    record.machine = context.device().key();
    const dnn::Problem problem = parse(record.problem).canonical();
    const std::string heuristic = runtime::choose_untuned(context, problem, {}).choice.text();
    for (std::size_t turn = 0; turn < record.candidates.size(); ++turn) {
      std::ranges::rotate(record.candidates, record.candidates.begin() + 1);
      context.records().store().put(record);
      const std::string& stored = record.candidates.front().choice;
      SCOPED_TRACE(record.problem + ": " + stored);
      const runtime::Planned planned = runtime::choose(context, problem, {});
      const bool is_followed = planned.source == OPSEL_FROM_CACHE;
      EXPECT_EQ(planned.choice.text(), is_followed ? stored : heuristic);
      // Or tuning would never repair it.
      EXPECT_TRUE(is_followed || !runtime::why_stale(context.device(), record).empty());
    }
  }
}

}  // namespace
}  // namespace opsel::test
