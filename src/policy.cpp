#include "src/policy.h"

#include <algorithm>
#include <array>

namespace opsel::runtime {
namespace {

// In the order of their bits.
constexpr std::array<std::string_view, 4> kTraitNames = {"deterministic", "batch-invariant",
                                                         "capture-safe", "naive"};

}  // namespace

Policy Policy::from(const opsel_policy* given, opsel_strategy default_strategy) {
  Policy policy{default_strategy};
  if (given == nullptr) return policy;
  if (static_cast<unsigned>(given->strategy) > OPSEL_STRATEGY_PROFILE) {
    dnn::reject("the policy's strategy is out of range");
  }
  if (given->required_traits >> kTraitNames.size() != 0) {
    dnn::reject("the policy requires an unknown trait");
  }
  if (given->strategy != OPSEL_STRATEGY_DEFAULT) policy.strategy = given->strategy;
  if (given->workspace_limit != 0) {
    const auto limit =
        static_cast<std::int64_t>(std::min<std::uint64_t>(given->workspace_limit, kUnlimited));
    policy.workspace_limit = std::max<std::int64_t>(0, limit - (padded_workspace(1) - 1));
  }
  policy.required = given->required_traits;
  if (given->choice != nullptr && *given->choice != '\0') {
    policy.pin = dnn::Choice::parse(given->choice);
  }
  if (given->packed_format != nullptr) policy.packed_format = given->packed_format;
  return policy;
}

std::string Policy::refusal(std::int64_t workspace, dnn::Traits traits,
                            std::string_view format) const {
  for (std::size_t bit = 0; bit < kTraitNames.size(); ++bit) {
    if (((required & ~traits) >> bit & 1) != 0) return dnn::concat("it is not ", kTraitNames[bit]);
  }
  if (workspace > workspace_limit) {
    return dnn::concat("its workspace of ", padded_workspace(workspace),
                       " bytes is over the limit");
  }
  if (!packed_format.empty() && !format.empty() && format != packed_format) {
    return "it packs weights in another format";
  }
  return {};
}

}  // namespace opsel::runtime
