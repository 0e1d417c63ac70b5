#include "dnn/cpu/host.h"

#include <hwy/targets.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>

namespace opsel::dnn::cpu {
namespace {

// Virtual machines often give a bare brand name, so the family and model numbers are added.
std::string read_cpu_model() {
  constexpr std::array<std::string_view, 5> kFields = {"model name", "cpu family", "model",
                                                       "CPU implementer", "CPU part"};
  std::array<std::string, kFields.size()> values;
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line) && !line.empty();) {
    const std::size_t colon = line.find(": ");
    const auto* field = std::ranges::find(kFields, line.substr(0, line.find('\t')));
    if (field != kFields.end() && colon != std::string::npos) {
      values[field - kFields.begin()] = line.substr(colon + 2);
    }
  }
  return concat(values[0].empty() ? "CPU" : values[0], " (", values[1], values[3], "-", values[2],
                values[4], ")");
}

// glibc knows it on x86, even in a sandbox without /sys. On Arm only the kernel does.
std::int64_t read_l2_bytes() {
  if (const std::int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) return bytes;
  std::int64_t kibibytes = 0;
  std::ifstream("/sys/devices/system/cpu/cpu0/cache/index2/size") >> kibibytes;
  return (kibibytes > 0 ? kibibytes : 512) << 10;
}

// What Highway's targets are compiled for. AVX3_ZEN4 also runs on Intel's bf16 processors, though
// Highway's own detection keeps it to AMD's.
Isa detect_isa() {
#ifdef __x86_64__
  const std::int64_t targets = hwy::SupportedTargets();
  if ((targets & (HWY_AVX3_ZEN4 | HWY_AVX3_SPR)) != 0) return Isa::kAvx512Bf16;
  if ((targets & HWY_AVX3) != 0) return Isa::kAvx512;
  if ((targets & HWY_AVX2) != 0) return Isa::kAvx2;
#endif
  return Isa::kBaseline;
}

}  // namespace

// Asking the processor traps in a virtual machine, so it is done once.
Isa best_isa() {
  static const Isa isa = detect_isa();
  return isa;
}

const std::string& cpu_model() {
  static const std::string model = read_cpu_model();
  return model;
}

std::int64_t l2_bytes() {
  static const std::int64_t bytes = read_l2_bytes();
  return bytes;
}

}  // namespace opsel::dnn::cpu
