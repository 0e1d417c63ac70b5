#include "tools/cli/settings.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "tools/cli/output.h"

namespace opsel::cli {
namespace {

constexpr std::array<std::pair<opsel_trait, std::string_view>, 4> kTraits{{
    {OPSEL_DETERMINISTIC, "deterministic"},
    {OPSEL_BATCH_INVARIANT, "batch_invariant"},
    {OPSEL_CAPTURE_SAFE, "capture_safe"},
    {OPSEL_NAIVE, "naive"},
}};

const char* or_null(const std::optional<std::string>& text) {
  return text ? text->c_str() : nullptr;
}

const char* null_if_empty(const std::string& text) { return text.empty() ? nullptr : text.c_str(); }

}  // namespace

Context open_context(const Settings& settings) {
  if (settings.threads.size() > 1) throw BadInput("only tune takes a list for --threads");
  return open_context(settings, settings.threads.empty() ? 0 : settings.threads.front());
}

Context open_context(const Settings& settings, int threads) {
  ContextOptions options{};
  options.device = settings.device.c_str();
  options.threads = threads;
  options.max_isa = null_if_empty(settings.max_isa);
  options.cache = or_null(settings.cache);
  options.base_cache = or_null(settings.base_cache);
  options.record = "";
  options.log_level = settings.log_level;
  options.log_sink = [](void* /*user*/, opsel_log_level level, const char* message) {
    print_error((level == OPSEL_LOG_WARNING ? "warning: " : "") + std::string(message));
  };
  return Context(options);
}

Context open_bare_context(Settings settings) {
  settings.cache = settings.base_cache = "";
  return open_context(settings);
}

Policy policy_of(const Settings& settings) {
  Policy policy{};
  policy.choice = null_if_empty(settings.algorithm);
  if (settings.workspace_limit) {
    policy.workspace_limit = std::max<std::size_t>(*settings.workspace_limit, OPSEL_NO_WORKSPACE);
  }
  for (const auto& [trait, name] : kTraits) {
    if (std::ranges::count(settings.required_traits, name) > 0) policy.required_traits |= trait;
  }
  return policy;
}

std::string property(const Context& context, std::string_view name) {
  for (const opsel_property& entry : context.properties()) {
    if (name == entry.name) return entry.value;
  }
  throw std::logic_error("the library reports no " + std::string(name));
}

std::vector<std::string> trait_names(std::uint32_t traits) {
  std::vector<std::string> names;
  for (const auto& [trait, name] : kTraits) {
    if ((traits & trait) != 0) names.emplace_back(name);
  }
  return names;
}

}  // namespace opsel::cli
