#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "opsel/opsel.hpp"

namespace opsel::cli {

enum class Exit : std::uint8_t { kSuccess = 0, kFailure = 1, kBadInput = 2 };

// Ends the program with Exit::kBadInput.
class BadInput : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The command line. Each command reads the part that it declares.
struct Settings {
  bool json = false;

  std::string device = "cpu";
  std::vector<int> threads;
  std::string max_isa;
  std::optional<std::string> cache;
  std::optional<std::string> base_cache;
  opsel_log_level log_level = OPSEL_LOG_DEFAULT;

  std::vector<std::string> problem_words;
  std::vector<std::string> workloads;
  std::optional<std::size_t> workspace_limit;
  std::vector<std::string> required_traits;
  std::string algorithm;

  bool cold = false;
  bool hot = false;
  bool all = false;
  double seconds = 0;
  double budget = 0;
  bool force = false;
  std::string shard;

  std::vector<std::string> files;
  std::string output;
  bool candidates = false;
  bool other_machines = false;
  double older_than = 0;
  bool dry_run = false;
};

// With the one thread count of `settings`.
Context open_context(const Settings& settings);
Context open_context(const Settings& settings, int threads);
// One that loads no cache, for the commands that name their own files.
Context open_bare_context(Settings settings);
// It points into `settings`.
Policy policy_of(const Settings& settings);
std::string property(const Context& context, std::string_view name);

std::vector<std::string> trait_names(std::uint32_t traits);

}  // namespace opsel::cli
