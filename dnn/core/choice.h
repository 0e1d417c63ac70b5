#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace opsel::dnn {

// The tree of algorithms that runs a problem, as stored, printed and pinned:
// "bf16_via_f32(packed[rows=96,threads=2])". A pin may leave out configurations and children.
struct Choice {
  std::string algorithm;
  std::string config = {};
  std::vector<Choice> children = {};

  static Choice parse(std::string_view text);
  std::string text() const;
  // Whether this is one of the choices that `pin` leaves open.
  bool matches(const Choice& pin) const;
  Choice without_configs() const;
};

}  // namespace opsel::dnn
