#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

#include "dnn/core/algorithm.h"
#include "dnn/core/choice.h"
#include "opsel/opsel.h"

namespace opsel::runtime {

// What the caller demands of a plan.
struct Policy {
  static constexpr std::int64_t kUnlimited = std::numeric_limits<std::int64_t>::max();

  // `given` may be null.
  static Policy from(const opsel_policy* given, opsel_strategy default_strategy);

  // Why a plan with these properties is not acceptable, or nothing.
  std::string refusal(std::int64_t workspace, dnn::Traits traits, std::string_view format) const;

  opsel_strategy strategy = OPSEL_STRATEGY_CACHED;
  std::int64_t workspace_limit = kUnlimited;  // Of an aligned workspace.
  dnn::Traits required = 0;
  std::optional<dnn::Choice> pin = {};
  std::string packed_format = {};
};

// What a host must bring, at any alignment, for this many aligned bytes.
constexpr std::int64_t padded_workspace(std::int64_t aligned) {
  return aligned == 0 ? 0 : aligned + dnn::kWorkspaceAlignment - 1;
}

}  // namespace opsel::runtime
