#include "dnn/cpu/reduce/reduce_plan.h"

#include <algorithm>
#include <array>
#include <bit>
#include <memory>

#include "dnn/cpu/fold/states.h"

namespace opsel::dnn::cpu {
namespace {

class ReducePlan final : public Plan {
 public:
  ReducePlan(const Reduction& reduction, const ReduceMethod& method, int threads, Builder& builder)
      : folder_(builder.machine().isa, method.kernels, method.direction, reduction.lines,
                line_as_read(reduction, method.kernels), method.runs),
        careful_(builder.machine().isa, loop_reduce_kernels(reduction.fold, reduction.out.dtype),
                 Direction::kAlong, reduction.lines, reduction.line),
        scatter_(builder.machine().isa, method.kernels.result_type, reduction.out.dtype),
        out_(reduction.out),
        count_(reduction.count()),
        length_(reduction.length()),
        parts_(method.parts),
        granule_(method.direction == Direction::kAlong ? 1
                 : folder_.needs_whole_rows()          ? inner_size(out_)
                                                       : 32),
        threads_(threads),
        is_mean_(reduction.is_mean) {
    if (parts_ > 1)
      partials_ = builder.reserve(count_ * States::kLargest, static_cast<int>(parts_));
  }

  void exec(const Call& call) const override {
    const std::int64_t inner = inner_size(out_);
    const StateFunctions& functions = folder_.kernels().states;
    parallel_panels(call.executor, threads_, parts_ * count_, inner, granule_,
                    [&](std::int64_t item, std::int64_t count) {
                      const std::int64_t part = item < count_ ? 0 : item / count_;
                      const std::int64_t first = item - part * count_;
                      PanelStates panel;
                      folder_.fold(call.operand(kFoldX), first, count, cut(part), cut(part + 1),
                                   panel.get());
                      if (parts_ == 1) return write(call, first, count, panel.get());
                      functions.copy(partial(call, part).from(first), panel.get(), count);
                    });
    if (parts_ == 1) return;
    for_each_panel(inner, 0, count_, [&](std::int64_t first, std::int64_t count) {
      PanelStates panel;
      functions.copy(panel.get(), partial(call, 0).from(first), count);
      for (std::int64_t part = 1; part < parts_; ++part) {
        functions.merge(panel.get(), partial(call, part).from(first), count);
      }
      write(call, first, count, panel.get());
    });
  }

 private:
  // Where a part starts. Vectors stay as aligned as the line is.
  std::int64_t cut(std::int64_t part) const {
    if (part == 0 || part == parts_) return part == 0 ? 0 : length_;
    return length_ * part / parts_ / 64 * 64;
  }
  States partial(const Call& call, std::int64_t part) const {
    return {call.at(partials_, static_cast<int>(part)), count_};
  }

  void write(const Call& call, std::int64_t first, std::int64_t count, States states) const {
    const FoldKernels& kernels = folder_.kernels();
    if (kernels.freedom != FoldKernels::Freedom::kNone) {
      // The loop's states lie where those of the kernels that can be in doubt keep their values.
      for (std::int64_t line = 0; (line = kernels.states.next_doubt(states, line, count)) < count;
           ++line) {
        careful_.fold(call.operand(kFoldX), first + line, 1, 0, length_, states.from(line));
      }
    }
    kernels.states.finish(states, count);
    if (is_mean_) {
      const std::int64_t values = is_complex(out_.dtype) ? 2 * count : count;
      for_each_line(values, [sums = states.plane<double>(), length = static_cast<double>(length_)](
                                std::int64_t i) { sums[i] /= length; });
    }
    std::byte* out = call.operand(kFoldOut) + out_.offset_of(first) * size_of(out_.dtype);
    scatter_({states.data, 0}, {out, 0, inner_stride(out_)}, 1, count);
  }

  Folder folder_;
  Folder careful_;
  Transfer scatter_;
  Layout out_;
  std::int64_t count_;
  std::int64_t length_;
  std::int64_t parts_;
  std::int64_t granule_;
  int threads_;
  bool is_mean_;
  Slot partials_;
};

}  // namespace

std::vector<Config> ReduceAlgorithm::configs(const Problem& problem, const Machine& machine) const {
  const FoldKernels kernels = method(Reduction(problem), machine.isa).kernels;
  return thread_configs(machine, estimated_nanoseconds(problem, kernels));
}

PlanPtr ReduceAlgorithm::build(const Problem& problem, const Config& config,
                               Builder& builder) const {
  const Reduction reduction(problem);
  return std::make_unique<ReducePlan>(reduction, method(reduction, builder.machine().isa),
                                      static_cast<int>(config["threads"]), builder);
}

std::optional<FoldKernels> vector_kernels(const Reduction& reduction, Isa isa) {
  return vector_reduce_kernels(isa, reduction.fold, reduction.line.dtype, reduction.out.dtype);
}

Availability vector_availability(const Reduction& reduction, Isa isa) {
  return vector_kernels(reduction, isa) ? kAvailable : "it computes no complex logarithms";
}

Layout line_as_read(const Reduction& reduction, const FoldKernels& kernels) {
  Layout line = reduction.line;
  if (kernels.freedom == FoldKernels::Freedom::kReorder && line.rank() > 1) {
    sort_and_merge(std::array{&line});
  }
  return line;
}

std::int64_t parts_along(const Reduction& reduction) {
  constexpr std::int64_t kLeastPart = 16384;
  return static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(
      std::clamp<std::int64_t>(reduction.length() / kLeastPart, 1, 64)));
}

}  // namespace opsel::dnn::cpu
