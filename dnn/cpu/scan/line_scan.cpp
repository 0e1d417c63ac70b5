// The two algorithms that give each thread whole lines.
//
// `rows` scans within registers along each line. Lines that are not contiguous are gathered first,
// so the order of operations is the same in every layout. `columns` has a line in each lane.
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "dnn/cpu/fold/threads.h"
#include "dnn/cpu/scan/heuristics.h"
#include "dnn/cpu/scan/scan_kernels.h"
#include "dnn/cpu/scan/scanner.h"

namespace opsel::dnn::cpu {
namespace {

class LineScanPlan final : public Plan {
 public:
  LineScanPlan(Scanner scanner, int threads) : scanner_(std::move(scanner)), threads_(threads) {}

  void exec(const Call& call) const override {
    parallel_ranges(call.executor, threads_, scanner_.panels().cells(),
                    [&](std::int64_t begin, std::int64_t end, int /*lane*/) {
                      scanner_.run_whole(call.data, begin, end);
                    });
  }

 private:
  Scanner scanner_;
  int threads_;
};

class LineScan final : public Algorithm {
 public:
  LineScan(std::string_view name, Direction direction, Traits traits)
      : Algorithm({name, "4", traits}), direction_(direction) {}

  Availability is_available(const Problem& problem, const Machine& /*machine*/) const override {
    const bool is_alone = direction_ == Direction::kAcross && Scan(problem).count() == 1;
    return is_alone ? "there is only one line" : kAvailable;
  }

  bool is_preferred(const Problem& problem, const Machine& machine) const override {
    return best_direction(Scan(problem), machine.isa) == direction_ &&
           has_enough_lines(problem, machine);
  }

  std::vector<Config> configs(const Problem& problem, const Machine& machine) const override {
    const Scan scan(problem);
    if (scan.count() == 1) return {{{"threads", 1}}};
    const FoldKernels kernels = kernels_for(scan, machine.isa).scan;
    // Where `blocked` would do better and a policy forbids it, poor shares still beat one thread.
    const bool is_capped = has_enough_lines(problem, machine);
    return thread_configs(
        problem, kernels, machine,
        is_capped ? shares_of_lines(problem, kernels, machine.isa) : machine.threads);
  }

  PlanPtr build(const Problem& problem, const Config& config, Builder& builder) const override {
    const Scan scan(problem);
    const Isa isa = builder.machine().isa;
    return std::make_unique<LineScanPlan>(
        Scanner(isa, scan, kernels_for(scan, isa).scan, direction_, Company::kAny),
        static_cast<int>(config["threads"]));
  }

 private:
  Direction direction_;
};

}  // namespace

const Algorithm& row_scan() {
  static const LineScan algorithm("rows", Direction::kAlong, kReproducible);
  return algorithm;
}

const Algorithm& column_scan() {
  static const LineScan algorithm("columns", Direction::kAcross, OPSEL_DETERMINISTIC);
  return algorithm;
}

}  // namespace opsel::dnn::cpu
