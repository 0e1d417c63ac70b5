#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <functional>
#include <nlohmann/json.hpp>
#include <optional>
#include <span>

#include "opsel/cache.hpp"
#include "tools/cli/commands.h"
#include "tools/cli/output.h"
#include "tools/cli/progress.h"
#include "tools/cli/table.h"
#include "tools/cli/units.h"
#include "tools/cli/workload.h"

namespace opsel::cli {
namespace {

// One problem at one thread count.
struct Job {
  const Context* context;
  const Entry* entry;
  double weight;  // Its count times its estimated cost.
  std::optional<Report> report = std::nullopt;
  std::string error = {};
  double tuning_seconds = 0;

  bool was_measured() const { return report && (*report)->source == OPSEL_FROM_PROFILE; }
  const char* status() const {
    if (!error.empty()) return "failed";
    if (!report) return "skipped";
    // A problem with no output element needs no record.
    if ((*report)->source == OPSEL_FROM_HEURISTIC) return "untuned";
    return was_measured() ? "tuned" : "cached";
  }
};

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

// Nominal rates, not measured ones, so that every machine of a fleet agrees on the shards.
double estimated_seconds(const Problem& problem) {
  constexpr double kOperationsPerSecond = 200e9;
  constexpr double kBytesPerSecond = 20e9;
  constexpr double kCallSeconds = 1e-7;
  return kCallSeconds +
         std::max(problem.operations() / kOperationsPerSecond, problem.bytes() / kBytesPerSecond);
}

struct Shard {
  std::uint64_t index = 0;
  std::uint64_t count = 1;
};

// Schedulers number jobs from 0 or from 1. Both work, since part N is part 0.
Shard parse_shard(std::string_view text) {
  if (text.empty()) return {};
  if (const std::size_t slash = text.find('/'); slash != std::string::npos) {
    const auto index = parse_whole_number(text.substr(0, slash));
    const auto count = parse_whole_number(text.substr(slash + 1));
    if (index && count && *count > 0 && *index <= *count) return {*index % *count, *count};
  }
  throw BadInput(fmt::format("--shard needs I/N with I at most N, such as 3/8, not '{}'", text));
}

// The heaviest first, dealt out in turn so that shards get even work.
std::vector<Job> jobs_for(const std::vector<Entry>& entries, const std::vector<Context>& contexts,
                          Shard shard) {
  std::vector<Job> ranked;
  ranked.reserve(entries.size());
  for (const Entry& entry : entries) {
    const double weight = static_cast<double>(entry.count) * estimated_seconds(entry.problem);
    ranked.push_back({nullptr, &entry, weight});
  }
  std::ranges::sort(ranked, {}, [](const Job& job) {
    return std::pair(-job.weight, std::string_view(job.entry->problem.key()));
  });
  std::vector<Job> jobs;
  for (std::size_t rank = 0; rank < ranked.size(); ++rank) {
    if ((rank + 1) % shard.count != shard.index) continue;
    for (const Context& context : contexts) jobs.emplace_back(ranked[rank]).context = &context;
  }
  return jobs;
}

std::vector<Context> open_contexts(const Settings& settings) {
  const char* inherited = std::getenv("OPSEL_CACHE");
  if (settings.cache.value_or(inherited == nullptr ? "" : inherited).empty()) {
    throw BadInput("tune needs a file to store its results in: give --cache FILE");
  }
  // Quietly, since the library's own warning says that it goes on without a bad cache.
  Settings quiet = settings;
  quiet.log_level = OPSEL_LOG_OFF;
  check_cache(open_context(quiet, 1));

  std::vector<int> counts = settings.threads;
  std::ranges::sort(counts);
  counts.erase(std::ranges::unique(counts).begin(), counts.end());
  if (counts.empty()) counts.push_back(0);
  std::vector<Context> contexts;
  contexts.reserve(counts.size());
  for (const int threads : counts) contexts.push_back(open_context(settings, threads));
  return contexts;
}

class Tuner {
 public:
  Tuner(const Settings& settings, std::vector<Job> jobs)
      : settings_(settings), jobs_(std::move(jobs)) {}

  void run() {
    double weight_left = 0;
    for (const Job& job : jobs_) weight_left += job.weight;
    for (std::size_t i = 0; i < jobs_.size(); ++i) {
      Job& job = jobs_[i];
      const Progress progress(i, jobs_.size(), job.entry->problem.key());
      run_job(job, job.weight / std::max(weight_left, job.weight));
      weight_left -= job.weight;
      if (job.was_measured()) spent_ += job.tuning_seconds;
      check_cache(*job.context);  // Measuring on would be wasted if nothing can be saved.
    }
    // Each result is safe already. This folds the journal of a large cache into it.
    if (count("tuned") > 0) std::ranges::find_if(jobs_, &Job::was_measured)->context->save_cache();
    std::ranges::stable_sort(jobs_, {}, [](const Job& j) { return std::pair(j.context, j.entry); });
  }

  Exit report() const {
    settings_.json ? print_as_json() : print_as_tables();
    for (const Job& job : jobs_) {
      if (!job.error.empty()) print_error(job.entry->origin + job.error);
    }
    return count("failed") == 0 ? Exit::kSuccess : Exit::kFailure;
  }

 private:
  // `share` is the part of the remaining budget that it deserves.
  void run_job(Job& job, double share) const {
    const double left = settings_.budget - spent_;
    const bool may_measure = settings_.budget == 0 || left > 0;
    Policy policy = policy_of(settings_);
    policy.strategy = may_measure ? OPSEL_STRATEGY_PROFILE : OPSEL_STRATEGY_CACHED;
    SurveyOptions options{};
    options.cold = static_cast<std::int32_t>(runs_cold(*job.entry, settings_));
    options.force = static_cast<std::int32_t>(settings_.force);
    options.count = job.entry->count;
    if (settings_.budget > 0 && may_measure) options.tuning_seconds = left * share;

    const Stopwatch own;
    try {
      const Report report = job.context->survey(job.entry->problem, policy, options);
      if (report->pick == nullptr) {
        job.error = "no algorithm meets the policy: opsel algos says why";
      } else if (may_measure || (report->source == OPSEL_FROM_CACHE && !settings_.force)) {
        job.report = report;
      }
    } catch (const Error& error) {
      job.error = error.what();
    }
    job.tuning_seconds = own.seconds();
  }

  std::size_t count(std::string_view status) const {
    return static_cast<std::size_t>(std::ranges::count(jobs_, status, &Job::status));
  }

  void print_as_json() const {
    Json results = Json::array();
    for (const Job& job : jobs_) {
      Json& json = results.emplace_back(job.report ? to_json(*job.report->get()) : Json());
      json["problem"] = job.entry->problem.key();
      json["machine"] = property(*job.context, "machine");
      json["count"] = job.entry->count;
      json["status"] = job.status();
      json["tuning_seconds"] = job.tuning_seconds;
      if (!job.error.empty()) json["error"] = job.error;
    }
    print_json(results);
  }

  static void print_machine(std::span<const Job> jobs) {
    fmt::println("{}", property(*jobs.front().context, "machine"));
    Table table{"problem", ">count", "pick", ">time", ">gain", "status"};
    double tuned = 0;
    double untuned = 0;
    for (const Job& job : jobs) {
      const opsel_report report = job.report ? *job.report->get() : opsel_report{};
      table.add({abridged(job.entry->problem.text()), std::to_string(job.entry->count),
                 choice_or_dash(report.pick), format_seconds(seconds_of(report.pick)),
                 format_ratio(gain_of(report)), job.status()});
      const double total = static_cast<double>(job.entry->count) * seconds_of(report.pick);
      tuned += total;
      untuned += total * (gain_of(report) > 0 ? gain_of(report) : 1);
    }
    table.print();
    if (tuned > 0) {
      fmt::println("In all {}, against {} by heuristic: a gain of {}.\n", format_seconds(tuned),
                   format_seconds(untuned), format_ratio(untuned / tuned));
    }
  }

  void print_as_tables() const {
    for (auto first = jobs_.begin(); first != jobs_.end();) {
      const auto last = std::ranges::upper_bound(jobs_, first->context, {}, &Job::context);
      print_machine({first, last});
      first = last;
    }
    fmt::println("Tuned {} in {}; {} already cached.", counted(count("tuned"), "problem"),
                 format_seconds(stopwatch_.seconds()), count("cached"));
    if (const std::size_t skipped = count("skipped"); skipped > 0) {
      fmt::println("The budget ran out with {} left. Run again to go on.", skipped);
    }
  }

  const Settings& settings_;
  std::vector<Job> jobs_;
  Stopwatch stopwatch_;
  double spent_ = 0;  // On measuring alone, so that every run gets somewhere.
};

}  // namespace

Exit run_tune(const Settings& settings) {
  const Shard shard = parse_shard(settings.shard);
  const std::vector<Entry> entries = read_workload(settings);
  const std::vector<Context> contexts = open_contexts(settings);
  std::vector<Job> jobs = jobs_for(entries, contexts, shard);
  if (jobs.empty()) contexts.front().save_cache();  // So that every shard has a file to merge.
  Tuner tuner(settings, std::move(jobs));
  tuner.run();
  return tuner.report();
}

}  // namespace opsel::cli
