// The spelling of numbers, lists and names in problem text and messages.
#pragma once

#include <concepts>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace opsel::dnn {

inline void append(std::string& text, std::string_view part) { text += part; }
void append(std::string& text, std::int64_t number);
void append(std::string& text, double number);
template <std::integral T>
void append(std::string& text, T number) {
  append(text, static_cast<std::int64_t>(number));
}

// Joins anything that has an `append` overload.
template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  (append(text, parts), ...);
  return text;
}

template <class Range>
std::string join(const Range& parts, std::string_view separator) {
  std::string text;
  std::string_view gap;
  for (const auto& part : parts) {
    text += gap;
    append(text, part);
    gap = separator;
  }
  return text;
}

// Keeps empty pieces.
std::vector<std::string_view> split(std::string_view text, char separator);
std::string lowercase(std::string_view text);
// In quotes, cut short and with control characters escaped, so that it is safe in a message.
std::string quote(std::string_view text);

// `what` names the value in the error.
std::int64_t parse_integer(std::string_view text, std::string_view what);
double parse_real(std::string_view text, std::string_view what);

// The position of `name` in `names`, in any letter case. The error suggests the nearest name.
int find_name(std::string_view name, std::span<const std::string_view> names,
              std::string_view what);

}  // namespace opsel::dnn
