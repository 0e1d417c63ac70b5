#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "opsel/opsel.hpp"
#include "tools/cli/settings.h"

namespace opsel::cli {

struct Entry {
  Problem problem;
  std::uint64_t count;  // How often it runs, over all the lines that have its key.
  std::string origin;   // "file:line: " to go before an error, or nothing.
};

// The distinct problems of the command line and its workload files, in order of appearance.
// Throws BadInput if there are none or any is bad.
std::vector<Entry> read_workload(const Settings& settings);

// Whether to time it with its constant weights out of the processor's caches.
bool runs_cold(const Entry& entry, const Settings& settings);

}  // namespace opsel::cli
