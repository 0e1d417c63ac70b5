// The share of the machine that this process may use.
#pragma once

#include <filesystem>

namespace opsel::dnn::cpu {

// The cores that affinity and control groups leave to this process.
int usable_cores();
// The bytes that this process could still take, under the system's and control groups' limits.
double available_memory();
// A running total of the time for which this process's threads were ready but had no core.
double seconds_waited_for_cores();
// The tightest CPU quota, in cores, on the control groups named in `membership` and their parents.
// Infinite without one.
double cpu_quota(const std::filesystem::path& membership, const std::filesystem::path& mount);

}  // namespace opsel::dnn::cpu
