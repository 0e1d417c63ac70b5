#include "tools/cli/units.h"

#include <fmt/format.h>

#include <array>
#include <charconv>
#include <cmath>
#include <span>

#include "tools/cli/settings.h"

namespace opsel::cli {
namespace {

struct Unit {
  std::string_view name;
  double size;
};

// Three digits or more of the largest unit that `value` reaches. `units` ascend.
std::string format_in(std::span<const Unit> units, double value) {
  const Unit* unit = &units.front();
  for (const Unit& larger : units) {
    if (value >= larger.size) unit = &larger;
  }
  const double scaled = value / unit->size;
  const int decimals = static_cast<int>(scaled < 99.95) + static_cast<int>(scaled < 9.995);
  return fmt::format("{:.{}f} {}", scaled, decimals, unit->name);
}

}  // namespace

std::optional<std::uint64_t> parse_whole_number(std::string_view text) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return number;
}

double parse_duration(std::string_view option, std::string_view text) {
  constexpr std::array<Unit, 7> kUnits{
      {{"", 1}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}, {"d", 86400}}};
  double number = 0;
  const std::string_view suffix(std::from_chars(text.begin(), text.end(), number).ptr, text.end());
  for (const Unit& unit : kUnits) {
    const double seconds = number * unit.size;
    if (unit.name == suffix && seconds > 0 && std::isfinite(seconds)) return seconds;
  }
  throw BadInput(fmt::format("{} needs a positive time such as 200ms, 90s, 10m or 2h, not '{}'",
                             option, text));
}

std::string format_seconds(double seconds) {
  constexpr std::array<Unit, 4> kUnits{{{"ns", 1e-9}, {"us", 1e-6}, {"ms", 1e-3}, {"s", 1}}};
  return seconds > 0 ? format_in(kUnits, seconds) : "-";
}

std::string format_bytes(std::size_t bytes) {
  constexpr std::array<Unit, 3> kUnits{{{"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}}};
  const auto value = static_cast<double>(bytes);
  return value < kUnits.front().size ? fmt::format("{} B", bytes) : format_in(kUnits, value);
}

std::string format_ratio(double ratio) { return ratio > 0 ? fmt::format("{:.2f}x", ratio) : "-"; }

std::string format_percent(double fraction) { return fmt::format("{:.1f}%", 100 * fraction); }

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace opsel::cli
