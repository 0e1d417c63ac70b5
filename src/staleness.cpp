#include "src/staleness.h"

#include <algorithm>
#include <span>
#include <vector>

#include "dnn/core/algorithm.h"
#include "dnn/core/choice.h"
#include "dnn/core/parse.h"

namespace opsel::runtime {
namespace {

using Algorithms = std::span<const dnn::Algorithm* const>;

bool has(Algorithms algorithms, std::string_view name, std::string_view revision) {
  return std::ranges::any_of(algorithms, [&](const dnn::Algorithm* algorithm) {
    return algorithm->name() == name && algorithm->revision() == revision;
  });
}

void list_parents_first(const dnn::Choice& choice, std::vector<std::string>& names) {
  names.push_back(choice.algorithm);
  for (const dnn::Choice& child : choice.children) list_parents_first(child, names);
}

// The first algorithm of a candidate that this build lacks at its revision, or nothing.
std::string changed_algorithm(const dnn::Registry& registry, const dnn::Operator& op,
                              const cache::Candidate& candidate) {
  std::vector<std::string> names;
  list_parents_first(dnn::Choice::parse(candidate.choice), names);
  const std::vector<std::string_view> revisions = dnn::split(candidate.revisions, ',');
  if (revisions.size() != names.size()) return names.front();
  if (!has(registry.algorithms(op), names.front(), revisions.front())) return names.front();
  for (std::size_t i = 1; i < names.size(); ++i) {
    // A child may belong to any operator.
    const auto has_child = [&](const auto& row) {
      return has(row.algorithms, names[i], revisions[i]);
    };
    if (std::ranges::none_of(registry.rows(), has_child)) return names[i];
  }
  return {};
}

template <class Judge>
std::string unless_unreadable(Judge judge) {
  try {
    return judge();
  } catch (const dnn::Error& error) {
    return dnn::concat("this build cannot read it: ", error.what());
  }
}

}  // namespace

std::string kind_of(const dnn::Device& device) {
  for (const auto& [name, value] : device.properties()) {
    if (name == "device") return value.substr(0, value.find(':'));
  }
  return {};
}

std::string lineup_of(const dnn::Device& device, const dnn::Problem& problem) {
  std::vector<std::string_view> names;
  for (const dnn::Algorithm* algorithm : device.registry().algorithms(*problem.op)) {
    if (algorithm->is_available(problem, device.machine()).empty()) {
      names.push_back(algorithm->name());
    }
  }
  return dnn::join(names, " ");
}

std::string why_stale(const dnn::Device& device, const dnn::Problem& problem,
                      const cache::Record& record) {
  return unless_unreadable([&]() -> std::string {
    for (const cache::Candidate& candidate : record.candidates) {
      const std::string changed = changed_algorithm(device.registry(), *problem.op, candidate);
      if (!changed.empty()) return changed + " has changed";
    }
    // What is available on another machine is not known here.
    if (record.machine != device.key() || problem.is_empty()) return {};
    const std::vector<std::string_view> known = dnn::split(record.lineup, ' ');
    const std::string lineup = lineup_of(device, problem);
    for (const std::string_view name : dnn::split(lineup, ' ')) {
      if (std::ranges::count(known, name) == 0) return dnn::concat(name, " is new");
    }
    return {};
  });
}

std::string why_stale(const dnn::Device& device, const cache::Record& record) {
  return unless_unreadable([&] {
    const dnn::Problem problem = dnn::parse_problem(record.problem, device.registry()).canonical();
    if (problem.text() != record.problem) return std::string("its problem now has another key");
    return why_stale(device, problem, record);
  });
}

}  // namespace opsel::runtime
