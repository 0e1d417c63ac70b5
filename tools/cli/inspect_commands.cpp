// The commands that look and change nothing: info, algos, check and bench.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "tools/cli/commands.h"
#include "tools/cli/output.h"
#include "tools/cli/progress.h"
#include "tools/cli/table.h"
#include "tools/cli/units.h"
#include "tools/cli/workload.h"

namespace opsel::cli {
namespace {

// How one command shows the report on one problem.
struct View {
  Json (*to_json)(const Entry&, const opsel_report&);
  void (*print)(const Entry&, const opsel_report&);
};

bool is_wrong(const Candidate& candidate) { return candidate.failure != nullptr; }

Exit survey_each(const Settings& settings, opsel_survey_action action, const View& view) {
  const std::vector<Entry> entries = read_workload(settings);
  const Context context = open_context(settings);
  if (std::error_code reported; settings.cache && !settings.cache->empty() &&
                                !std::filesystem::exists(*settings.cache, reported) && !reported) {
    print_error(fmt::format("warning: the cache {} does not exist", *settings.cache));
  }
  Exit status = Exit::kSuccess;
  Json results = Json::array();
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const Entry& entry = entries[i];
    SurveyOptions options{};
    options.action = action;
    options.seconds = settings.seconds;
    options.cold = static_cast<std::int32_t>(runs_cold(entry, settings));
    try {
      const Report report = [&] {
        const Progress progress(i, entries.size(), entry.problem.key());
        return context.survey(entry.problem, policy_of(settings), options);
      }();
      if (report->pick == nullptr || std::ranges::any_of(report, is_wrong)) {
        status = std::max(status, Exit::kFailure);
      }
      if (settings.json) {
        results.push_back(view.to_json(entry, *report.get()));
      } else {
        fmt::println("{}{}", i == 0 ? "" : "\n", abridged(entry.problem.text()));
        view.print(entry, *report.get());
      }
      if (report->pick == nullptr) print_error(entry.origin + "no algorithm meets the policy");
    } catch (const Error& error) {
      print_error(entry.origin + error.what());
      status = std::max(status, exit_status_of(error));
    }
  }
  if (settings.json) print_json(results);
  return status;
}

const char* reason_for(opsel_source source) {
  switch (source) {
    case OPSEL_FROM_HEURISTIC:
      return "the first in order of preference that meets the policy";
    case OPSEL_FROM_CACHE:
      return "the best in the cache that meets the policy";
    case OPSEL_FROM_PROFILE:
      return "the best of those just measured";
    case OPSEL_FROM_PIN:
      return "pinned";
    case OPSEL_FROM_NEIGHBOUR:
      return "borrowed from a tuned problem of similar size";
  }
  return "";
}

void print_algorithms(const Entry& /*entry*/, const opsel_report& report) {
  Table table{"algorithm", ">workspace", ">tuned", "traits", "notes"};
  for (const Candidate& candidate : candidates_of(report)) {
    table.add({candidate.choice, format_bytes(candidate.workspace),
               format_seconds(candidate.seconds),
               fmt::to_string(fmt::join(trait_names(candidate.traits), ",")),
               notes_on(candidate, report)});
  }
  table.print();
  if (report.pick != nullptr) {
    fmt::println("pick: {} ({})", report.pick->choice, reason_for(report.source));
  }
}

std::vector<const Candidate*> those_that_ran(const opsel_report& report) {
  std::vector<const Candidate*> ran;
  for (const Candidate& candidate : candidates_of(report)) {
    if (candidate.refusal == nullptr || is_wrong(candidate)) ran.push_back(&candidate);
  }
  return ran;
}

Json checks_to_json(const Entry& entry, const opsel_report& report) {
  Json json;
  json["problem"] = entry.problem.text();
  Json& results = json["results"] = Json::array();
  for (const Candidate* candidate : those_that_ran(report)) {
    Json& result = results.emplace_back();
    result["choice"] = candidate->choice;
    result["ok"] = !is_wrong(*candidate);
    result["failure"] = text_or_null(candidate->failure);
  }
  return json;
}

void print_checks(const Entry& /*entry*/, const opsel_report& report) {
  Table table{"algorithm", "result"};
  for (const Candidate* candidate : those_that_ran(report)) {
    table.add({candidate->choice,
               is_wrong(*candidate) ? fmt::format("WRONG: {}", candidate->failure) : "ok"});
  }
  table.print();
}

std::vector<const Candidate*> fastest_first(const opsel_report& report) {
  std::vector<const Candidate*> ran = those_that_ran(report);
  std::erase_if(ran, [](const Candidate* c) { return c->seconds <= 0 && !is_wrong(*c); });
  std::ranges::stable_sort(ran, {},
                           [](const Candidate* c) { return std::pair(is_wrong(*c), c->seconds); });
  return ran;
}

Json timings_to_json(const Entry& entry, const opsel_report& report) {
  Json json;
  json["problem"] = entry.problem.text();
  json["count"] = entry.count;
  json["operations"] = entry.problem.operations();
  json["bytes"] = entry.problem.bytes();
  json["source"] = source_name(report.source);
  Json& results = json["results"] = Json::array();
  for (const Candidate* candidate : fastest_first(report)) {
    Json& result = results.emplace_back(to_json(*candidate));
    result["pick"] = candidate == report.pick;
    result["heuristic"] = candidate == report.heuristic;
  }
  return json;
}

void print_timings(const Entry& entry, const opsel_report& report) {
  Table table{"algorithm", ">time", ">noise", ">Gop/s", ">GB/s", ">workspace", "notes"};
  for (const Candidate* candidate : fastest_first(report)) {
    const auto rate = [&](double amount) {
      const double seconds = candidate->seconds;
      return seconds > 0 ? fmt::format("{:.1f}", amount / seconds / 1e9) : "-";
    };
    table.add({candidate->choice, format_seconds(candidate->seconds),
               format_percent(candidate->spread), rate(entry.problem.operations()),
               rate(entry.problem.bytes()), format_bytes(candidate->workspace),
               notes_on(*candidate, report)});
  }
  table.print();
}

}  // namespace

Exit run_info(const Settings& settings) {
  const Context context = open_bare_context(settings);
  if (settings.json) {
    Json json;
    for (const auto& [name, value] : context.properties()) json[name] = value;
    for (const auto& [name, synopsis] : operators()) json["operators"][name] = synopsis;
    print_json(json);
    return Exit::kSuccess;
  }
  Table properties{"", ""};
  for (const auto& [name, value] : context.properties()) properties.add({name, value});
  properties.print();
  fmt::println("");
  Table synopses{"operator", "operands and attributes"};
  for (const auto& [name, synopsis] : operators()) synopses.add({name, synopsis});
  synopses.print();
  return Exit::kSuccess;
}

Exit run_algos(const Settings& settings) {
  const auto json = [](const Entry&, const opsel_report& report) { return to_json(report); };
  return survey_each(settings, OPSEL_SURVEY_LIST, {json, print_algorithms});
}

Exit run_check(const Settings& settings) {
  return survey_each(settings, OPSEL_SURVEY_CHECK, {checks_to_json, print_checks});
}

Exit run_bench(const Settings& settings) {
  return survey_each(settings, settings.all ? OPSEL_SURVEY_TIME_ALL : OPSEL_SURVEY_TIME_PICK,
                     {timings_to_json, print_timings});
}

}  // namespace opsel::cli
