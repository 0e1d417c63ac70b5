#include "dnn/core/text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>
#include <utility>

#include "dnn/core/error.h"

namespace opsel::dnn {
namespace {

constexpr std::size_t kLongestQuote = 60;

template <class T>
void append_number(std::string& text, T number) {
  std::array<char, 32> digits{};
  text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
}

template <class T>
T parse_number(std::string_view text, std::string_view what, std::string_view kind) {
  const bool has_plus = text.starts_with('+') && !text.starts_with("+-");
  const char* const end = text.data() + text.size();
  T number{};
  const auto [stop, error] = std::from_chars(text.data() + (has_plus ? 1 : 0), end, number);
  if (error == std::errc::result_out_of_range) reject(what, ": ", quote(text), " is out of range");
  if (error != std::errc() || stop != end) reject(what, ": ", quote(text), " is not ", kind);
  return number;
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

void append(std::string& text, std::int64_t number) { append_number(text, number); }
void append(std::string& text, double number) { append_number(text, number); }

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (;;) {
    const std::size_t end = text.find(separator);
    pieces.push_back(text.substr(0, end));
    if (end == std::string_view::npos) return pieces;
    text.remove_prefix(end + 1);
  }
}

std::string lowercase(std::string_view text) {
  std::string lower(text);
  // Not tolower, which follows the host's locale.
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

std::string quote(std::string_view text) {
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string quoted = "'";
  for (const char letter : text.substr(0, kLongestQuote)) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte >= ' ' && byte <= '~') {
      quoted += letter;
    } else {
      quoted += {'\\', 'x', kHex[byte / 16], kHex[byte % 16]};
    }
  }
  return quoted + (text.size() > kLongestQuote ? "...'" : "'");
}

std::int64_t parse_integer(std::string_view text, std::string_view what) {
  return parse_number<std::int64_t>(text, what, "a whole number");
}

double parse_real(std::string_view text, std::string_view what) {
  const auto number = parse_number<double>(text, what, "a number");
  if (!std::isfinite(number)) reject(what, ": ", quote(text), " is not finite");
  return number + 0.0;  // Turns -0 into 0, so that both have one key.
}

int find_name(std::string_view name, std::span<const std::string_view> names,
              std::string_view what) {
  const std::string lower = lowercase(name.substr(0, kLongestQuote));
  if (const auto found = std::ranges::find(names, lower); found != names.end()) {
    return static_cast<int>(found - names.begin());
  }
  const auto distance = [&](std::string_view known) { return edit_distance(lower, known); };
  const auto nearest = std::ranges::min_element(names, {}, distance);
  // Between two names a guess is no help, and may mislead: "gpu" is nearest to "cpu".
  if (names.size() > 2 && distance(*nearest) <= std::min<std::size_t>(3, lower.size() / 2)) {
    reject("unknown ", what, " ", quote(name), "; did you mean '", *nearest, "'?");
  }
  reject("unknown ", what, " ", quote(name), "; expected one of: ", join(names, ", "));
}

}  // namespace opsel::dnn
