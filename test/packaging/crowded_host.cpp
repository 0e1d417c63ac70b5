// A host with its own oneDNN, Highway, spdlog, OpenMP and libstdc++, set up to hinder any library
// that shares them.
#include <dnnl.h>
#include <hwy/targets.h>
#include <omp.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <vector>

#include "check_algorithms.h"

namespace {

bool own_onednn_works() {
  constexpr int kSide = 128;
  const std::vector<float> ones(kSide * kSide, 1);
  std::vector<float> out(ones.size());
  dnnl_sgemm('N', 'N', kSide, kSide, kSide, 1, ones.data(), kSide, ones.data(), kSide, 0,
             out.data(), kSide);
  return dnnl_version()->cpu_runtime == DNNL_RUNTIME_OMP &&
         out == std::vector<float>(ones.size(), kSide);
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const auto logger = spdlog::stderr_logger_mt("opsel");
  dnnl_set_max_cpu_isa(dnnl_cpu_isa_sse41);
  hwy::DisableTargets(~HWY_STATIC_TARGET);
  omp_set_num_threads(3);
  if (!own_onednn_works()) return 1;

  check_algorithms(argv + 1);

  return own_onednn_works() && omp_get_max_threads() == 3 && spdlog::get("opsel") == logger ? 0 : 1;
}
