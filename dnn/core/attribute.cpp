#include "dnn/core/attribute.h"

#include <algorithm>
#include <array>

namespace opsel::dnn {
namespace {

// False and true by turns.
constexpr std::array<std::string_view, 6> kFlagNames = {"false", "true", "0", "1", "no", "yes"};

bool has_leading_zero(std::string_view list) {
  return std::ranges::any_of(split(list, ','), [](std::string_view number) {
    return number.size() > 1 && number.starts_with('0');
  });
}

}  // namespace

Dims parse_dims(std::string_view text, std::string_view what) {
  std::string plain = lowercase(text);
  if (plain == "scalar") return {};
  // Or 4,096x768 would be read as three sizes.
  const auto has = [&](char letter) { return plain.find(letter) != std::string::npos; };
  if (has(',') && (has('x') || has_leading_zero(plain))) {
    reject(what, ": write ", quote(text), " with x alone between numbers, and no commas in them");
  }
  std::ranges::replace(plain, ',', 'x');
  const std::vector<std::string_view> pieces = split(plain, 'x');
  if (std::ssize(pieces) > kMaxRank) reject(what, ": more than ", kMaxRank, " dimensions");
  Dims dims;
  for (const std::string_view piece : pieces) dims.push_back(parse_integer(piece, what));
  return dims;
}

AttributeValue AttributeSpec::parse(std::string_view text) const {
  switch (kind) {
    case Kind::kFlag:
      return std::int64_t{find_name(text, kFlagNames, concat(name, " value")) % 2};
    case Kind::kInteger:
      return parse_integer(text, name);
    case Kind::kReal:
      return parse_real(text, name);
    case Kind::kIntegers:
      return parse_dims(text, name);
    case Kind::kName:
      return std::int64_t{find_name(text, names, name)};
  }
  return {};
}

std::string AttributeSpec::format(const AttributeValue& value) const {
  switch (kind) {
    case Kind::kFlag:
      return concat(kFlagNames[std::get<std::int64_t>(value)]);
    case Kind::kInteger:
      return concat(std::get<std::int64_t>(value));
    case Kind::kReal:
      return concat(std::get<double>(value));
    case Kind::kIntegers:
      return concat(std::get<Dims>(value));
    case Kind::kName:
      return concat(names[std::get<std::int64_t>(value)]);
  }
  return {};
}

}  // namespace opsel::dnn
