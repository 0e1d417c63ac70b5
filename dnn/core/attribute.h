#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "dnn/core/dims.h"

namespace opsel::dnn {

// Flags and names are held as integers. `monostate` is a value that was not given.
using AttributeValue = std::variant<std::monostate, std::int64_t, double, Dims>;

struct AttributeSpec {
  enum class Kind : std::uint8_t { kFlag, kInteger, kReal, kIntegers, kName };

  std::string_view name;
  Kind kind = Kind::kInteger;
  // Text leaves out a value that equals it. Without one, the operator decides what absence means.
  AttributeValue fallback = {};
  std::vector<std::string_view> names = {};  // For kName, in the order of its enum.

  AttributeValue parse(std::string_view text) const;
  std::string format(const AttributeValue& value) const;
};

// "3x3", or "3,3".
Dims parse_dims(std::string_view text, std::string_view what);

}  // namespace opsel::dnn
