// A page of plain HTML and CSS. It has no script, so nothing in a cache can run in it.

#include <fmt/format.h>
#include <report_css.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <span>
#include <system_error>

#include "opsel/cache.hpp"
#include "tools/cli/commands.h"
#include "tools/cli/output.h"
#include "tools/cli/table.h"
#include "tools/cli/units.h"
#include "tools/cli/workload.h"

namespace opsel::cli {
namespace {

// Bounds on one machine's part of the page, so that any cache gives a page that opens.
constexpr std::size_t kChartedProblems = 20;
constexpr std::size_t kDetailedProblems = 500;
constexpr std::string_view kPageStart = "<!doctype html>";

struct Timing {
  std::string choice;
  std::string notes;
  double seconds;
  const char* style;
};

struct Tuned {
  std::string problem;
  std::string stale;
  std::uint64_t count;
  std::int64_t tuned_at;
  double seconds;
  double gain;
  std::vector<Timing> timings;

  double total() const { return static_cast<double>(count) * seconds; }
};

using Machine = std::map<std::string, Tuned>;  // By problem.

std::string escaped(std::string_view text) {
  std::string html;
  for (const char c : printable(std::string(text))) {
    const bool is_markup = std::string_view("<>&\"'").find(c) != std::string::npos;
    html += is_markup ? fmt::format("&#{};", static_cast<int>(c)) : std::string(1, c);
  }
  return html;
}

Tuned summarise(const CacheRecord& record, std::uint64_t count) {
  const opsel_report& report = record.report;
  Tuned tuned{.problem = abridged(report.problem),
              .stale = record.stale == nullptr ? "" : record.stale,
              .count = count,
              .tuned_at = record.tuned_at,
              .seconds = seconds_of(report.pick),
              .gain = gain_of(report) > 0 ? gain_of(report) : 1,
              .timings = {}};
  for (const Candidate& candidate : candidates_of(report)) {
    const char* style = &candidate == report.heuristic ? "heuristic" : "other";
    tuned.timings.push_back({candidate.choice, notes_on(candidate, report), candidate.seconds,
                             &candidate == report.pick ? "pick" : style});
  }
  return tuned;
}

std::map<std::string, Machine> read_machines(const Settings& settings) {
  std::map<std::string, std::uint64_t> counts;
  if (!settings.workloads.empty()) {
    for (const Entry& entry : read_workload(settings)) counts[entry.problem.key()] = entry.count;
  }
  const Context context = open_bare_context(settings);
  std::map<std::string, Machine> machines;
  for (const std::string& path : settings.files) {
    list_cache(context, path, [&](const CacheRecord& record) {
      const auto listed = counts.find(record.report.problem);
      if (!counts.empty() && listed == counts.end()) return;
      const Tuned tuned = summarise(record, counts.empty() ? record.count : listed->second);
      Tuned& kept =
          machines[record.report.machine].try_emplace(record.report.problem, tuned).first->second;
      if (kept.tuned_at < tuned.tuned_at) kept = tuned;
    });
  }
  return machines;
}

std::string bar(const char* style, double value, double full) {
  const double share = full > 0 ? std::clamp(value / full, 0.0, 1.0) : 0;
  return fmt::format(R"(<i class="{}" style="width:{:.2f}%"></i>)", style, 100 * share);
}

std::string row(std::string_view label, std::string_view bars, std::string_view value,
                std::string_view note) {
  return fmt::format(
      R"(<span class="row"><code>{}</code><span class="bars">{}</span><b>{}</b><small>{}</small></span>)"
      "\n",
      escaped(label), bars, value, escaped(note));
}

std::string time_chart(std::span<const Tuned> problems, double total) {
  const auto charted = problems.first(std::min(problems.size(), kChartedProblems));
  double rest = 0;
  for (const Tuned& tuned : problems.subspan(charted.size())) rest += tuned.total();
  double full = rest;
  for (const Tuned& tuned : charted)
    full = std::max(full, tuned.total() * std::max(tuned.gain, 1.0));
  const auto share = [&](double part) { return format_percent(total > 0 ? part / total : 0); };

  std::string html = R"(<h3>Where the time goes</h3><p>Each problem's time, times its count.
<i class="key pick"></i>tuned <i class="key heuristic"></i>saved over the heuristic</p>)";
  for (const Tuned& tuned : charted) {
    html += row(
        tuned.problem,
        bar("pick", tuned.total(), full) + bar("heuristic", tuned.total() * (tuned.gain - 1), full),
        format_seconds(tuned.total()),
        fmt::format("{}, {}", share(tuned.total()), counted(tuned.count, "call")));
  }
  if (charted.size() < problems.size()) {
    html += row(counted(problems.size() - charted.size(), "other problem"),
                bar("other", rest, full), format_seconds(rest), share(rest));
  }
  return html;
}

std::string gain_chart(std::span<const Tuned> problems) {
  std::vector<const Tuned*> gainers;
  for (const Tuned& tuned : problems) {
    if (tuned.gain > 1) gainers.push_back(&tuned);
  }
  std::ranges::stable_sort(gainers, std::greater(), &Tuned::gain);
  std::string html = fmt::format(
      "<h3>Gain over the heuristic</h3><p>Tuning found something faster for {} of {}.</p>",
      gainers.size(), counted(problems.size(), "problem"));
  gainers.resize(std::min(gainers.size(), kChartedProblems));
  for (const Tuned* tuned : gainers) {
    html += row(tuned->problem, bar("pick", tuned->gain - 1, gainers.front()->gain - 1),
                format_ratio(tuned->gain),
                fmt::format("{} to {}", format_seconds(tuned->seconds * tuned->gain),
                            format_seconds(tuned->seconds)));
  }
  return html;
}

std::string candidate_chart(const Tuned& tuned, bool open) {
  // One very slow candidate would otherwise flatten the bars that matter.
  constexpr double kLongestBar = 4;
  double full = 0;
  for (const Timing& timing : tuned.timings) full = std::max(full, timing.seconds);
  full = std::min(full, tuned.seconds * std::max(kLongestBar, tuned.gain));
  std::string html =
      fmt::format("<details{}><summary><code>{}</code> <b>{}</b></summary>\n", open ? " open" : "",
                  escaped(tuned.problem), format_seconds(tuned.seconds));
  if (!tuned.stale.empty()) html += fmt::format("<p>Stale: {}.</p>", escaped(tuned.stale));
  for (const Timing& timing : tuned.timings) {
    html += row(timing.choice,
                bar(timing.seconds > full ? "beyond" : timing.style, timing.seconds, full),
                format_seconds(timing.seconds), timing.notes);
  }
  return html + "</details>\n";
}

std::string section(const std::string& name, const Machine& machine) {
  std::vector<Tuned> problems;
  double total = 0;
  double untuned = 0;
  for (const auto& [key, tuned] : machine) {
    problems.push_back(tuned);
    total += tuned.total();
    untuned += tuned.total() * tuned.gain;
  }
  std::ranges::stable_sort(problems, std::greater(), &Tuned::total);

  std::string html = fmt::format(
      R"(<section><h2>{}</h2><dl><div><dt>Problems</dt><dd>{}</dd></div>
<div><dt>Time, tuned</dt><dd>{}</dd></div><div><dt>By heuristic</dt><dd>{}</dd></div>
<div><dt>Gain</dt><dd>{}</dd></div></dl>)",
      escaped(name), problems.size(), format_seconds(total), format_seconds(untuned),
      format_ratio(untuned / total));
  html += time_chart(problems, total) + gain_chart(problems);
  html += R"(<h3>Candidates</h3><p>The time of one call. <i class="key pick"></i>pick
<i class="key heuristic"></i>heuristic <i class="key other"></i>others</p>)";
  for (std::size_t i = 0; i < std::min(problems.size(), kDetailedProblems); ++i) {
    html += candidate_chart(problems[i], i == 0);
  }
  if (problems.size() > kDetailedProblems) {
    html += fmt::format("<p>These are the {} that take most time.</p>", kDetailedProblems);
  }
  return html + "</section>\n";
}

// A slip such as `opsel report a.opsel -o b.opsel` must not cost a cache or a workload.
void refuse_to_replace_data(const std::filesystem::path& path) {
  std::error_code unreadable;
  if (!std::filesystem::is_regular_file(path, unreadable) || std::filesystem::is_empty(path))
    return;
  std::string start(kPageStart.size(), '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  const bool is_cache = start.substr(4, 4) == "OPSL";
  if (!is_cache && (start == kPageStart || path.extension() == ".html")) return;
  throw BadInput(fmt::format("{} is {}: give the page another name", path.string(),
                             is_cache ? "a cache" : "not a report"));
}

}  // namespace

Exit run_report(const Settings& settings) {
  refuse_to_replace_data(settings.output);
  const std::map<std::string, Machine> machines = read_machines(settings);
  std::string files;
  for (const std::string& path : settings.files) {
    files += (files.empty() ? "" : ", ") + std::filesystem::path(path).filename().string();
  }
  std::string html = fmt::format(R"({2}
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Tuning report: {0}</title><style>{1}</style></head>
<body><h1>Tuning report <small>{0}</small></h1>
)",
                                 escaped(files), kReportCss, kPageStart);
  std::size_t records = 0;
  for (const auto& [name, machine] : machines) {
    html += section(name, machine);
    records += machine.size();
  }
  if (machines.empty()) html += "<p>There are no records to show.</p>";

  std::ofstream page(settings.output, std::ios::binary);
  if (!(page << html << "</body></html>\n" << std::flush)) {
    throw std::system_error(errno, std::generic_category(), "cannot write " + settings.output);
  }
  if (settings.json) {
    print_json({{"file", settings.output}, {"records", records}});
  } else {
    fmt::println("{}: {}", settings.output, counted(records, "record"));
  }
  return Exit::kSuccess;
}

}  // namespace opsel::cli
