#include "dnn/cpu/scan/line_scan.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "dnn/cpu/fold/threads.h"

namespace opsel::dnn::cpu {
namespace {

class LineScanPlan final : public Plan {
 public:
  LineScanPlan(Scanner scanner, int threads) : scanner_(std::move(scanner)), threads_(threads) {}

  void exec(const Call& call) const override {
    const Panels& panels = scanner_.panels();
    parallel_ranges(call.executor, threads_, panels.cells(),
                    [&](std::int64_t begin, std::int64_t end, int /*lane*/) {
                      PanelStates states;
                      panels.for_each(begin, end, [&](const Panel& panel) {
                        scanner_.run(call.data, panel, 0, scanner_.scan().length, states.get());
                      });
                    });
  }

 private:
  Scanner scanner_;
  int threads_;
};

}  // namespace

std::vector<Config> LineScanAlgorithm::configs(const Problem& problem,
                                               const Machine& machine) const {
  const Scan scan(problem);
  if (scan.count() == 1) return {{{"threads", 1}}};
  return thread_configs(problem, kernels(scan, machine.isa), machine);
}

PlanPtr LineScanAlgorithm::build(const Problem& problem, const Config& config,
                                 Builder& builder) const {
  const Scan scan(problem);
  const Isa isa = builder.machine().isa;
  return std::make_unique<LineScanPlan>(
      Scanner(isa, scan, kernels(scan, isa), direction(scan), Company::kAny),
      static_cast<int>(config["threads"]));
}

Availability vector_availability(const Scan& scan, Isa isa) {
  return vector_kernels(scan, isa) ? kAvailable : "it computes no complex logarithms";
}

bool is_better_transposed(const Problem& problem) {
  // Transposes read memory in an order that only the caches serve well.
  constexpr double kCachedBytes = 16 << 20;
  const Scan scan(problem);
  if (scan.count() < 64 || problem.bytes() > kCachedBytes) return false;
  if (is_extremum(scan.fold)) return scan.length < 64;
  if (size_of(scan.dtype(kFoldX)) > 4) return false;
  if (scan.fold == Fold::kLogSumExp) return scan.length < 6;
  return scan.length > 2 && scan.length < (scan.fold == Fold::kSum ? 16 : 28);
}

bool has_enough_lines(const Problem& problem, const Machine& machine) {
  const Scan scan(problem);
  const ScanKernels kernels = *vector_kernels(scan, machine.isa);
  const Direction direction = natural_direction(scan);
  const int threads = machine.threads_for(estimated_nanoseconds(problem, kernels.scan) / 4);
  if (threads == 1 || scan.count() > kMostLinesToCut || scan.length < 64 * threads) return true;
  const std::int64_t inner = inner_size(scan.lines[kFoldOut]);
  // Threads with shorter pieces of each row prefetch each other's output, and fight over it.
  const std::int64_t least_piece = is_half(scan.dtype(kFoldOut)) ? 256 : 512;
  const std::int64_t pieces = std::max<std::int64_t>(inner / least_piece, 1);
  const std::int64_t shares =
      direction == Direction::kAlong ? scan.count() : scan.count() / inner * pieces;
  constexpr double kFirstPass = 0.35;
  return static_cast<double>(ceil_div(shares, threads)) <=
         static_cast<double>(shares) * (1 + kFirstPass) / (threads + kFirstPass);
}

}  // namespace opsel::dnn::cpu
