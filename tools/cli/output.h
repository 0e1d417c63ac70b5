// What several commands print alike.
#pragma once

#include <exception>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "opsel/opsel.hpp"
#include "tools/cli/settings.h"

namespace opsel::cli {

using Json = nlohmann::ordered_json;

void print_json(const Json& json);
void print_error(std::string_view message);
Exit exit_status_of(const std::exception& error);

Json text_or_null(const char* text);
Json to_json(const Candidate& candidate);
// The problem, the machine, the pick, its gain and every candidate.
Json to_json(const opsel_report& report);

List<Candidate> candidates_of(const opsel_report& report);
const char* choice_or_dash(const Candidate* candidate);
double seconds_of(const Candidate* candidate);
// The heuristic's time over the pick's, or 0 if either is unknown.
double gain_of(const opsel_report& report);
const char* source_name(opsel_source source);
// Whether it is the pick or the heuristic's, and what is wrong with it.
std::string notes_on(const Candidate& candidate, const opsel_report& report);

}  // namespace opsel::cli
