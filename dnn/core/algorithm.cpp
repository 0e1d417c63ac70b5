#include "dnn/core/algorithm.h"

#include <algorithm>

namespace opsel::dnn {

std::int64_t Config::operator[](std::string_view name) const {
  const auto found = std::ranges::find(entries_, name, &Entry::first);
  if (found == entries_.end()) fail(OPSEL_INTERNAL_ERROR, "no tuning parameter ", name);
  return found->second;
}

std::string Config::text() const {
  std::string text;
  for (const auto& [name, value] : entries_) {
    if (!text.empty()) text += ',';
    text.append(name) += '=';
    append(text, value);
  }
  return text;
}

void add_distinct(std::vector<Config>& configs, Config config) {
  if (std::ranges::find(configs, config) == configs.end()) configs.push_back(std::move(config));
}

}  // namespace opsel::dnn
