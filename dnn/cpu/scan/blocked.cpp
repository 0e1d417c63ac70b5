// Several threads on each line. With T threads a line has T + 1 parts. One thread scans the first,
// a shorter one, while the others total those between; then all scan the last T from their carries.
// As many lines as the threads can share evenly are not cut.
#include <algorithm>
#include <memory>
#include <vector>

#include "dnn/cpu/fold/folder.h"
#include "dnn/cpu/fold/threads.h"
#include "dnn/cpu/scan/heuristics.h"
#include "dnn/cpu/scan/scan_kernels.h"
#include "dnn/cpu/scan/scanner.h"
#include "dnn/cpu/scan/seams.h"

namespace opsel::dnn::cpu {
namespace {

// None if that is all of them: then cutting is the only thing that sets this algorithm apart.
std::int64_t evenly_shared(const Scan& scan, Isa isa, int threads) {
  const std::int64_t left_over = scan.count() % (inseparable_lines(scan, isa) * threads);
  return left_over == 0 ? 0 : scan.count() - left_over;
}

class BlockedPlan final : public Plan {
 public:
  BlockedPlan(const Scan& scan, const ScanKernels& kernels, const Config& config, Builder& builder)
      : scanner_(builder.machine().isa, scan, kernels.scan,
                 best_direction(scan, builder.machine().isa), Company::kNeighbours),
        folder_(builder.machine().isa, kernels.totals,
                natural_direction(scan.lines[kFoldX], scan.steps[kFoldX]), scan.lines,
                {scan.dtype(kFoldX), {scan.length}, {scanner_.step(kFoldX)}}, Company::kNeighbours),
        states_(kernels.totals.states),
        threads_(static_cast<int>(config["threads"])),
        first_percent_(config["first_percent"]),
        shared_(evenly_shared(scan, builder.machine().isa, threads_)),
        shared_cells_(shared_ * scanner_.panels().cells() / scan.count()),
        count_(scan.count() - shared_),
        starts_(builder.reserve(count_ * States::kLargest, threads_ + 1)),
        ends_(builder.reserve(count_ * States::kLargest, threads_ + 1)) {}

  void exec(const Call& call) const override {
    call.executor.run(threads_, [&](int part) {
      const std::int64_t share = shared_cells_ / threads_;
      scanner_.run_whole(call.data, part * share, (part + 1) * share);
      if (part == 0) return scan(call, 0, cut(1));
      total(call, part);
    });
    if (!carry(call)) return scan(call, 1, cut(threads_ + 1));
    call.executor.run(threads_, [&](int task) {
      // A thread returns to the part that its cache still holds.
      const int part = task == 0 ? threads_ : task;
      scan(call, part, cut(part + 1));
    });
    close_seams(call);
  }

 private:
  // Where a part starts.
  std::int64_t cut(std::int64_t part) const {
    const std::int64_t length = scanner_.scan().length;
    if (part == 0 || part > threads_) return part == 0 ? 0 : length;
    const double share = static_cast<double>(first_percent_ + 100 * (part - 1)) /
                         static_cast<double>(first_percent_ + 100 * threads_);
    return static_cast<std::int64_t>(share * static_cast<double>(length)) / 32 * 32;
  }
  States stored(const Call& call, Slot slot, int part) const {
    return {call.at(slot, part), static_cast<std::int32_t>(count_)};
  }
  States start(const Call& call, int part) const { return stored(call, starts_, part); }
  States end(const Call& call, int part) const { return stored(call, ends_, part); }

  template <class Work>
  void work_on_part(const Call& call, int part, Work work) const {
    PanelStates states;
    scanner_.panels().for_each(shared_cells_, scanner_.panels().cells(), [&](const Panel& panel) {
      work(panel, states.get());
      states_.copy(end(call, part).from(panel.first - shared_), states.get(), panel.lines);
    });
  }

  void scan(const Call& call, int part, std::int64_t stop) const {
    work_on_part(call, part, [&](const Panel& panel, States states) {
      if (part > 0)
        states_.copy(states, start(call, part).from(panel.first - shared_), panel.lines);
      scanner_.run(call.data, panel, cut(part), stop, states);
    });
  }

  void total(const Call& call, int part) const {
    const std::byte* x = scanner_.address(call.data, kFoldX, 0, 0);
    work_on_part(call, part, [&](const Panel& panel, States states) {
      folder_.fold(x, panel, cut(part), cut(part + 1), states);
    });
  }

  // Works out the state that each part starts from. False if regrouping may have spoilt one.
  bool carry(const Call& call) const {
    states_.copy(start(call, 1), end(call, 0), count_);
    for (int part = 1; part < threads_; ++part) {
      const States next = start(call, part + 1);
      states_.copy(next, start(call, part), count_);
      if (cut(part) == cut(part + 1)) continue;
      states_.merge(next, end(call, part), count_);
      if (states_.next_doubt(next, 0, count_) < count_) return false;
    }
    return true;
  }

  void close_seams(const Call& call) const {
    const DType dtype = scanner_.scan().dtype(kFoldOut);
    if (scanner_.scan().fold != Fold::kSum || !is_float(dtype)) return;
    for (std::int64_t line = 0; line < count_; ++line) {
      const std::int64_t offset = scanner_.scan().lines[kFoldOut].offset_of(shared_ + line);
      double previous = end(call, 1).plane<double>()[line];
      for (int part = 2; part <= threads_; ++part) {
        previous = close_seam(
            dtype, previous,
            {scanner_.address(call.data, kFoldOut, offset, cut(part)), scanner_.step(kFoldOut),
             cut(part + 1) - cut(part), start(call, part).plane<double>()[line],
             end(call, part).plane<double>()[line]});
      }
    }
  }

  Scanner scanner_;
  Folder folder_;
  StateFunctions states_;
  int threads_;
  std::int64_t first_percent_;
  // The lines and cells that are not cut, and the number of lines that are.
  std::int64_t shared_;
  std::int64_t shared_cells_;
  std::int64_t count_;
  Slot starts_;
  Slot ends_;
};

class BlockedScan final : public Algorithm {
 public:
  // The cuts follow the thread count, and so do the bits.
  BlockedScan() : Algorithm({"blocked", "4"}) {}

  Availability is_available(const Problem& problem, const Machine& machine) const override {
    const Scan scan(problem);
    if (machine.threads == 1) return "there is only one thread";
    if (scan.count() > kMostLinesToCut) return "there are too many lines";
    return scan.length < 64 ? "the lines are too short" : kAvailable;
  }

  std::vector<Config> configs(const Problem& problem, const Machine& machine) const override {
    const Scan scan(problem);
    const double nanoseconds = estimated_nanoseconds(problem, kernels_for(scan, machine.isa).scan);
    const std::int64_t threads =
        std::clamp<std::int64_t>(machine.threads_for(nanoseconds / 4), 2, scan.length / 32);
    // The first part should take as long to scan as each other part takes to total.
    std::vector<Config> configs;
    const bool are_totals_costly = is_extremum(scan.fold) || scan.fold == Fold::kLogSumExp;
    for (const int percent : {are_totals_costly ? 65 : 40, are_totals_costly ? 40 : 65}) {
      configs.push_back({{"threads", threads}, {"first_percent", percent}});
    }
    return configs;
  }

  PlanPtr build(const Problem& problem, const Config& config, Builder& builder) const override {
    const Scan scan(problem);
    return std::make_unique<BlockedPlan>(scan, kernels_for(scan, builder.machine().isa), config,
                                         builder);
  }
};

}  // namespace

const Algorithm& blocked_scan() {
  static const BlockedScan algorithm;
  return algorithm;
}

}  // namespace opsel::dnn::cpu
