#include <fmt/format.h>

#include <array>
#include <chrono>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <utility>

#include "opsel/cache.hpp"
#include "tools/cli/commands.h"
#include "tools/cli/output.h"
#include "tools/cli/table.h"
#include "tools/cli/units.h"
#include "tools/cli/workload.h"

namespace opsel::cli {
namespace {

void append_records(const Context& context, const std::string& path, Json& all) {
  list_cache(context, path, [&](const CacheRecord& record) {
    Json& json = all.emplace_back(to_json(record.report));
    json["file"] = path;
    json["count"] = record.count;
    json["tuned_at"] = record.tuned_at;
    json["stale"] = text_or_null(record.stale);
  });
}

void add_rows(const CacheRecord& record, bool with_candidates, Table& table) {
  const opsel_report& report = record.report;
  table.add({abridged(report.problem), std::to_string(record.count), choice_or_dash(report.pick),
             format_seconds(seconds_of(report.pick)), format_ratio(gain_of(report)),
             record.stale == nullptr ? "" : fmt::format("stale: {}", record.stale)});
  if (!with_candidates) return;
  for (const Candidate& other : candidates_of(report)) {
    if (&other == report.pick) continue;
    table.add({"", "", other.choice, format_seconds(other.seconds), "", notes_on(other, report)});
  }
}

void print_records(const Context& context, const std::string& path, bool with_candidates) {
  const Table blank{"problem", ">count", "pick", ">time", ">gain", ""};
  std::map<std::string, Table> machines;
  std::size_t records = 0;
  list_cache(context, path, [&](const CacheRecord& record) {
    add_rows(record, with_candidates,
             machines.try_emplace(record.report.machine, blank).first->second);
    ++records;
  });
  fmt::println("{}: {}", path, counted(records, "record"));
  for (const auto& [machine, table] : machines) {
    fmt::println("\n{}", printable(machine));
    table.print();
  }
}

struct Pick {
  std::string choice;
  double seconds = 0;
};

// The picks of two files, by machine and problem.
using Picks = std::array<std::optional<Pick>, 2>;
using Differences = std::map<std::pair<std::string, std::string>, Picks>;

const char* change_of(const Picks& picks) {
  if (!picks[0]) return "added";
  return picks[1] ? "changed" : "removed";
}

void print_differences_as_json(const Differences& differences) {
  Json all = Json::array();
  for (const auto& [key, picks] : differences) {
    Json& json = all.emplace_back();
    json["machine"] = key.first;
    json["problem"] = key.second;
    json["change"] = change_of(picks);
    for (const auto& [name, pick] : {std::pair("before", picks[0]), std::pair("after", picks[1])}) {
      json[name] = pick ? Json{{"choice", pick->choice}, {"seconds", pick->seconds}} : Json();
    }
  }
  print_json(all);
}

void print_differences(const Differences& differences) {
  const Table blank{"", "problem", "before", ">time", "after", ">time"};
  std::map<std::string, Table> machines;
  for (const auto& [key, picks] : differences) {
    const Pick before = picks[0].value_or(Pick{"-"});
    const Pick after = picks[1].value_or(Pick{"-"});
    machines.try_emplace(key.first, blank)
        .first->second.add({change_of(picks), abridged(key.second), before.choice,
                            format_seconds(before.seconds), after.choice,
                            format_seconds(after.seconds)});
  }
  for (const auto& [machine, table] : machines) {
    fmt::println("{}", printable(machine));
    table.print();
    fmt::println("");
  }
}

// Which records prune keeps.
class Retention {
 public:
  Retention(const Settings& settings, const Context& context)
      : settings_(settings), machine_(property(context, "machine")) {
    if (settings.workloads.empty()) return;
    for (const Entry& entry : read_workload(settings)) problems_.insert(entry.problem.key());
  }

  bool keeps(const CacheRecord& record) const {
    if (record.stale != nullptr) return false;
    if (settings_.other_machines && machine_ != record.report.machine) return false;
    if (!problems_.empty() && !problems_.contains(record.report.problem)) return false;
    return settings_.older_than == 0 ||
           now_.count() - static_cast<double>(record.tuned_at) <= settings_.older_than;
  }

 private:
  const Settings& settings_;
  std::string machine_;
  std::set<std::string, std::less<>> problems_;
  std::chrono::duration<double> now_ = std::chrono::system_clock::now().time_since_epoch();
};

}  // namespace

Exit run_cache_show(const Settings& settings) {
  const Context context = open_bare_context(settings);
  Json all = Json::array();
  for (const std::string& path : settings.files) {
    if (settings.json) {
      append_records(context, path, all);
    } else {
      if (&path != &settings.files.front()) fmt::println("");
      print_records(context, path, settings.candidates);
    }
  }
  if (settings.json) print_json(all);
  return Exit::kSuccess;
}

Exit run_cache_verify(const Settings& settings) {
  const Context context = open_bare_context(settings);
  Exit status = Exit::kSuccess;
  Json all = Json::array();
  for (const std::string& path : settings.files) {
    Json& json = all.emplace_back();
    json["file"] = path;
    try {
      std::size_t records = 0;
      std::size_t stale = 0;
      list_cache(context, path, [&](const CacheRecord& record) {
        ++records;
        if (record.stale != nullptr) ++stale;
      });
      json.update({{"ok", true}, {"records", records}, {"stale", stale}});
      if (!settings.json)
        fmt::println("{}: ok, {}, {} stale", path, counted(records, "record"), stale);
    } catch (const Error& error) {
      json.update({{"ok", false}, {"error", error.what()}});
      print_error(error.what());
      status = Exit::kFailure;
    }
  }
  if (settings.json) print_json(all);
  return status;
}

Exit run_cache_diff(const Settings& settings) {
  const Context context = open_bare_context(settings);
  Differences differences;
  for (const std::size_t side : {0, 1}) {
    list_cache(context, settings.files.at(side), [&](const CacheRecord& record) {
      const opsel_report& report = record.report;
      differences[{report.machine, report.problem}][side] = {choice_or_dash(report.pick),
                                                             seconds_of(report.pick)};
    });
  }
  const std::size_t same = std::erase_if(differences, [](const auto& entry) {
    const auto& [before, after] = entry.second;
    return before && after && before->choice == after->choice;
  });
  if (settings.json) {
    print_differences_as_json(differences);
  } else {
    print_differences(differences);
    fmt::println("{}; {} with the same pick.", counted(differences.size(), "difference"), same);
  }
  return Exit::kSuccess;
}

Exit run_cache_prune(const Settings& settings) {
  const Context context = open_bare_context(settings);
  const Retention retention(settings, context);
  Json all = Json::array();
  for (const std::string& path : settings.files) {
    std::size_t kept = 0;
    std::size_t removed = 0;
    const auto keep = [&](const CacheRecord& record) {
      const bool keeps = retention.keeps(record);
      ++(keeps ? kept : removed);
      return keeps;
    };
    settings.dry_run ? list_cache(context, path, keep) : prune_cache(context, path, keep);
    all.push_back({{"file", path}, {"removed", removed}, {"kept", kept}});
    if (settings.json) continue;
    fmt::println("{}: {} {}, leaving {}", path, settings.dry_run ? "would remove" : "removed",
                 counted(removed, "record"), kept);
  }
  if (settings.json) print_json(all);
  return Exit::kSuccess;
}

Exit run_cache_merge(const Settings& settings) {
  const std::size_t records = merge_caches(settings.files, settings.output);
  if (settings.json) {
    print_json({{"file", settings.output}, {"records", records}});
  } else {
    fmt::println("{}: {}", settings.output, counted(records, "record"));
  }
  return Exit::kSuccess;
}

}  // namespace opsel::cli
