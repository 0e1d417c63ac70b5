#include "src/staleness.h"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <span>
#include <vector>

#include "dnn/core/algorithm.h"
#include "dnn/core/choice.h"
#include "dnn/core/parse.h"

namespace opsel::runtime {
namespace {

using Algorithms = std::span<const dnn::Algorithm* const>;

// Why none of `algorithms` is this one at this revision, or nothing.
std::string_view change_in(Algorithms algorithms, std::string_view name,
                           std::string_view revision) {
  std::string_view change = " is gone";
  for (const dnn::Algorithm* algorithm : algorithms) {
    if (algorithm->name() != name) continue;
    if (algorithm->revision() == revision) return {};
    change = " has changed";
  }
  return change;
}

void list_parents_first(const dnn::Choice& choice, std::vector<std::string>& names) {
  names.push_back(choice.algorithm);
  for (const dnn::Choice& child : choice.children) list_parents_first(child, names);
}

// What has become of the first algorithm of a candidate that this build lacks, or nothing.
std::string changed_algorithm(const dnn::Registry& registry, const dnn::Operator& op,
                              const cache::Candidate& candidate) {
  std::vector<std::string> names;
  list_parents_first(dnn::Choice::parse(candidate.choice), names);
  const std::vector<std::string_view> revisions = dnn::split(candidate.revisions, ',');
  if (revisions.size() != names.size()) return names.front() + " has changed";
  // A child may belong to any operator.
  std::vector<const dnn::Algorithm*> everyone;
  for (std::size_t row = 0; row < registry.rows().size() && names.size() > 1; ++row) {
    std::ranges::copy(registry.rows()[row].algorithms, std::back_inserter(everyone));
  }
  for (std::size_t i = 0; i < names.size(); ++i) {
    const std::string_view change =
        change_in(i == 0 ? registry.algorithms(op) : everyone, names[i], revisions[i]);
    if (!change.empty()) return dnn::concat(names[i], change);
  }
  return {};
}

// Configurations may follow what the machine's key leaves out, such as the size of its caches.
bool is_offered(const dnn::Device& device, const dnn::Problem& problem, const dnn::Choice& choice) {
  const Algorithms algorithms = device.registry().algorithms(*problem.op);
  const dnn::Algorithm& algorithm =
      **std::ranges::find(algorithms, choice.algorithm, &dnn::Algorithm::name);
  return algorithm.is_available(problem, device.machine()).empty() &&
         std::ranges::count(algorithm.configs(problem, device.machine()), choice.config,
                            &dnn::Config::text) > 0;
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
      std::string change = changed_algorithm(device.registry(), *problem.op, candidate);
      if (!change.empty()) return change;
    }
    // What is available on another machine is not known here.
    if (record.machine != device.key() || problem.is_empty()) return {};
    for (const cache::Candidate& best : record.candidates | std::views::take(1)) {
      if (!is_offered(device, problem, dnn::Choice::parse(best.choice))) {
        return best.choice + " is no longer offered";
      }
    }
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
