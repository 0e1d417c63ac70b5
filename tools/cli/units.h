// Quantities as people type and read them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace opsel::cli {

// Digits and nothing else.
std::optional<std::uint64_t> parse_whole_number(std::string_view text);
// Seconds from "0.5", "200ms", "90s", "10m", "2h" or "30d". Throws BadInput, naming `option`.
double parse_duration(std::string_view option, std::string_view text);

std::string format_seconds(double seconds);
std::string format_bytes(std::size_t bytes);
std::string format_ratio(double ratio);
std::string format_percent(double fraction);
// "1 record", "2 records".
std::string counted(std::size_t count, std::string_view noun);

}  // namespace opsel::cli
