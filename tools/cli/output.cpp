#include "tools/cli/output.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdio>
#include <nlohmann/json.hpp>

#include "tools/cli/progress.h"
#include "tools/cli/table.h"

namespace opsel::cli {
namespace {

Json positive_or_null(double value) { return value > 0 ? Json(value) : Json(); }

Json choice_or_null(const Candidate* candidate) {
  return candidate == nullptr ? Json() : Json(candidate->choice);
}

}  // namespace

void print_json(const Json& json) {
  fmt::println("{}", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

void print_error(std::string_view message) {
  std::fflush(stdout);
  Progress::erase();
  fmt::println(stderr, "opsel: {}", printable(std::string(message)));
}

Exit exit_status_of(const std::exception& error) {
  if (dynamic_cast<const BadInput*>(&error) != nullptr) return Exit::kBadInput;
  const auto* refusal = dynamic_cast<const Error*>(&error);
  if (refusal == nullptr) return Exit::kFailure;
  const opsel_status status = refusal->status();
  return status == OPSEL_INVALID_ARGUMENT || status == OPSEL_BAD_CACHE ? Exit::kBadInput
                                                                       : Exit::kFailure;
}

Json text_or_null(const char* text) { return text == nullptr ? Json() : Json(text); }

Json to_json(const Candidate& candidate) {
  Json json;
  json["choice"] = candidate.choice;
  json["seconds"] = positive_or_null(candidate.seconds);
  json["spread"] = candidate.seconds > 0 ? Json(candidate.spread) : Json();
  json["workspace"] = candidate.workspace;
  json["traits"] = trait_names(candidate.traits);
  json["packed_format"] = text_or_null(candidate.packed_format);
  json["refusal"] = text_or_null(candidate.refusal);
  json["failure"] = text_or_null(candidate.failure);
  return json;
}

Json to_json(const opsel_report& report) {
  Json json;
  json["problem"] = report.problem;
  json["machine"] = report.machine;
  json["pick"] = choice_or_null(report.pick);
  json["source"] = source_name(report.source);
  json["seconds"] = positive_or_null(seconds_of(report.pick));
  json["heuristic"] = choice_or_null(report.heuristic);
  json["gain"] = positive_or_null(gain_of(report));
  Json& candidates = json["candidates"] = Json::array();
  for (const Candidate& candidate : candidates_of(report)) candidates.push_back(to_json(candidate));
  return json;
}

List<Candidate> candidates_of(const opsel_report& report) {
  return {report.candidates, report.candidate_count};
}

const char* choice_or_dash(const Candidate* candidate) {
  return candidate == nullptr ? "-" : candidate->choice;
}

double seconds_of(const Candidate* candidate) {
  return candidate == nullptr ? 0 : candidate->seconds;
}

double gain_of(const opsel_report& report) {
  const double tuned = seconds_of(report.pick);
  return tuned > 0 ? seconds_of(report.heuristic) / tuned : 0;
}

const char* source_name(opsel_source source) {
  switch (source) {
    case OPSEL_FROM_HEURISTIC:
      return "heuristic";
    case OPSEL_FROM_CACHE:
      return "cache";
    case OPSEL_FROM_PROFILE:
      return "profile";
    case OPSEL_FROM_PIN:
      return "pin";
    case OPSEL_FROM_NEIGHBOUR:
      return "neighbour";
  }
  return "unknown";
}

std::string notes_on(const Candidate& candidate, const opsel_report& report) {
  std::vector<std::string> notes;
  if (&candidate == report.pick) notes.emplace_back("pick");
  if (&candidate == report.heuristic) notes.emplace_back("heuristic");
  if (candidate.refusal != nullptr)
    notes.push_back(fmt::format("unavailable: {}", candidate.refusal));
  if (candidate.failure != nullptr) notes.push_back(fmt::format("WRONG: {}", candidate.failure));
  return fmt::to_string(fmt::join(notes, ", "));
}

}  // namespace opsel::cli
