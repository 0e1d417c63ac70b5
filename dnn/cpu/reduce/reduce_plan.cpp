#include "dnn/cpu/reduce/reduce_plan.h"

#include <algorithm>
#include <array>
#include <bit>
#include <memory>

#include "dnn/cpu/fold/threads.h"

namespace opsel::dnn::cpu {
namespace {

class ReducePlan final : public Plan {
 public:
  ReducePlan(const Reduction& reduction, const ReduceMethod& method, int threads, Builder& builder)
      : ReducePlan(reduction, std::array{reduction.lines, reduction.out}, method, threads,
                   builder) {}

  void exec(const Call& call) const override {
    const Panels& panels = folder_.panels();
    const std::int64_t cells = panels.cells();
    parallel_ranges(call.executor, threads_, parts_ * cells,
                    [&](std::int64_t begin, std::int64_t end, int /*lane*/) {
                      for (std::int64_t part = begin / cells; part * cells < end; ++part) {
                        fold(call, part, std::max<std::int64_t>(begin - part * cells, 0),
                             std::min(end - part * cells, cells));
                      }
                    });
    if (parts_ == 1) return;
    const StateFunctions& functions = folder_.kernels().states;
    PanelStates states;
    panels.for_each(0, cells, [&](const Panel& panel) {
      functions.copy(states.get(), partial(call, 0).from(panel.first), panel.lines);
      for (std::int64_t part = 1; part < parts_; ++part) {
        functions.merge(states.get(), partial(call, part).from(panel.first), panel.lines);
      }
      write(call, panel, states.get());
    });
  }

 private:
  ReducePlan(const Reduction& reduction, Panels::Lines lines, const ReduceMethod& method,
             int threads, Builder& builder)
      : folder_(builder.machine().isa, method.kernels, method.direction, lines,
                line_as_read(reduction, method.kernels), Company::kAny, method.runs),
        careful_(builder.machine().isa, loop_reduce_kernels(reduction.fold, reduction.out.dtype),
                 Direction::kAlong, lines, reduction.line, Company::kNeighbours),
        scatter_(builder.machine().isa, Transfer::Way::kScatter, reduction.out.dtype,
                 method.kernels.result_type),
        out_type_(reduction.out.dtype),
        count_(reduction.count()),
        length_(reduction.length()),
        parts_(count_ <= States::kMostLines ? method.parts : 1),
        threads_(threads),
        is_mean_(reduction.is_mean) {
    if (parts_ == 1) return;
    partials_ = builder.reserve(count_ * States::kLargest, static_cast<int>(parts_));
  }

  // Where a part starts. Vectors stay as aligned as the line is.
  std::int64_t cut(std::int64_t part) const {
    if (part == 0 || part == parts_) return part == 0 ? 0 : length_;
    return length_ * part / parts_ / 64 * 64;
  }
  States partial(const Call& call, std::int64_t part) const {
    return {call.at(partials_, static_cast<int>(part)), static_cast<std::int32_t>(count_)};
  }

  // One part of the lines in cells `begin` to `end`.
  void fold(const Call& call, std::int64_t part, std::int64_t begin, std::int64_t end) const {
    PanelStates states;
    folder_.panels().for_each(begin, end, [&](const Panel& panel) {
      folder_.fold(call.operand(kFoldX), panel, cut(part), cut(part + 1), states.get());
      if (parts_ == 1) return write(call, panel, states.get());
      folder_.kernels().states.copy(partial(call, part).from(panel.first), states.get(),
                                    panel.lines);
    });
  }

  void write(const Call& call, const Panel& panel, States states) const {
    const FoldKernels& kernels = folder_.kernels();
    const std::int64_t count = panel.lines;
    // The loop's states lie where those of the kernels that can be in doubt keep their values.
    for (std::int64_t line = 0; (line = kernels.states.next_doubt(states, line, count)) < count;
         ++line) {
      careful_.fold(call.operand(kFoldX), panel.part(line, 1), 0, length_, states.from(line));
    }
    kernels.states.finish(states, count, is_mean_ ? static_cast<double>(length_) : 1);
    Box box;
    add_lines(box, panel, kFoldOut, 1);
    scatter_(call.operand(kFoldOut) + panel.offsets[kFoldOut] * size_of(out_type_), box,
             states.data);
  }

  Folder folder_;
  Folder careful_;
  Transfer scatter_;
  DType out_type_;
  std::int64_t count_;
  std::int64_t length_;
  std::int64_t parts_;
  int threads_;
  bool is_mean_;
  Slot partials_;
};

// Runs of a few elements leave vectors nearly empty.
std::int64_t longest_to_transpose(Fold fold, DType type, Isa isa) {
  if (fold == Fold::kLogSumExp) return 80;
  const bool is_product = fold == Fold::kProduct;
  if (isa < Isa::kAvx512) {
    // Such a product gathers its lines itself. Without masks, a line's last vector costs more.
    if (type == DType::kC128 && is_product) return 1;
    if (is_half(type) || (type == DType::kF32 && is_product)) return 15;
  }
  if ((is_product || is_complex(type)) && type != DType::kC128) return 10;
  return size_of(type) > 4 ? 4 : size_of(type) == 1 && is_extremum(fold) ? 14 : 7;
}

}  // namespace

std::vector<Config> ReduceAlgorithm::configs(const Problem& problem, const Machine& machine) const {
  const FoldKernels kernels = method(Reduction(problem), machine.isa).kernels;
  return thread_configs(problem, kernels, machine, machine.threads);
}

PlanPtr ReduceAlgorithm::build(const Problem& problem, const Config& config,
                               Builder& builder) const {
  const Reduction reduction(problem);
  return std::make_unique<ReducePlan>(reduction, method(reduction, builder.machine().isa),
                                      static_cast<int>(config["threads"]), builder);
}

FoldKernels kernels_for(const Reduction& reduction, Isa isa) {
  return reduce_kernels(isa, reduction.fold, reduction.line.dtype, reduction.out.dtype);
}

Layout line_as_read(const Reduction& reduction, const FoldKernels& kernels) {
  Layout line = reduction.line;
  if (kernels.may_reorder && line.rank() > 1) sort_and_merge(std::array{&line});
  return line;
}

Direction best_direction(const Reduction& reduction, Isa isa) {
  const FoldKernels kernels = kernels_for(reduction, isa);
  // Without a vector kernel there are no lanes to fill, and threads share rows of lines badly.
  if (reduction.fold == Fold::kLogSumExp && is_complex(kernels.type)) return Direction::kAlong;
  const Layout line = line_as_read(reduction, kernels);
  const std::int64_t step = line.strides[-1];
  if (natural_direction(reduction.lines, step) == Direction::kAlong) {
    const std::int64_t few = longest_to_transpose(reduction.fold, kernels.type, isa);
    const bool is_short = (line.rank() == 1 ? reduction.length() <= few : line.shape[-1] <= 8);
    return is_short && reduction.count() >= 16 ? Direction::kAcross : Direction::kAlong;
  }
  // A few long lines leave vectors nearly empty too, unless their rows can be stacked.
  const std::int64_t width = inner_size(reduction.lines);
  const bool are_few = reduction.count() <= 4 || (width <= 3 && reduction.count() < 32);
  const bool can_stack = kernels.may_reorder && step == width;
  return are_few && !can_stack && reduction.length() >= 256 ? Direction::kAlong
                                                            : Direction::kAcross;
}

std::int64_t parts_along(const Reduction& reduction) {
  constexpr std::int64_t kLeastPart = 16384;
  return static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(
      std::clamp<std::int64_t>(reduction.length() / kLeastPart, 1, 64)));
}

}  // namespace opsel::dnn::cpu
