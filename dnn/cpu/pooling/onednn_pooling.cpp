// oneDNN's maximum skips NaN and stops at the lowest finite number, and its sums overflow where a
// mean does not. Each call looks for values that are not finite, and if so redoes the work itself.
#include <algorithm>
#include <array>
#include <atomic>
#include <memory>

#include "dnn/cpu/onednn.h"
#include "dnn/cpu/pooling/nans.h"
#include "dnn/cpu/pooling/pass.h"
#include "dnn/ops/pooling/axes.h"

namespace opsel::dnn::cpu {
namespace {

std::int64_t overhang(const Axis& axis) {
  return (axis.output - 1) * axis.stride + axis.span() - axis.pad_begin - axis.input - axis.pad_end;
}

bool counts_any_padding(const Window& window) {
  return std::ranges::any_of(
      std::array{window.depth, window.height, window.width},
      [](const Axis& axis) { return axis.counts_padding && axis.pad_begin + axis.pad_end > 0; });
}

dnnl::pooling_forward::primitive_desc descriptor(const Problem& problem, const Pooling& pooling) {
  const Layout& x = problem.operands[0].layout;
  Window window = pooling.window;
  // It has no ceil mode, but more padding at the end has the same effect.
  for (Axis* axis : {&window.depth, &window.height, &window.width}) {
    axis->pad_end = std::max<std::int64_t>(axis->pad_end + overhang(*axis), 0);
  }
  const auto all = [&](std::int64_t Axis::* field) {
    const Dims values = collect(window, x.rank() - 2, field);
    return dnnl::memory::dims(values.begin(), values.end());
  };
  using enum dnnl::algorithm;
  const auto average = counts_any_padding(pooling.window) ? pooling_avg_include_padding
                                                          : pooling_avg_exclude_padding;
  return {onednn::engine(),
          dnnl::prop_kind::forward_inference,
          pooling.is_max ? pooling_max : average,
          onednn::describe(x),
          onednn::describe(problem.operands[1].layout),
          all(&Axis::stride),
          all(&Axis::kernel),
          dnnl::memory::dims(x.rank() - 2, 0),
          all(&Axis::pad_begin),
          all(&Axis::pad_end),
          onednn::attributes(),
          /*allow_empty=*/true};
}

class OnednnPlan final : public Plan {
 public:
  OnednnPlan(const Problem& problem, const Pooling& pooling, Builder& builder)
      : primitive_([&] { return descriptor(problem, pooling); }, {DNNL_ARG_SRC, DNNL_ARG_DST},
                   builder),
        dtype_(pooling.dtype),
        suspect_(pooling.is_max ? pooling.image.operand : pooling.pooled.operand),
        suspects_(is_float(dtype_) ? problem.operands[suspect_].layout.elements() : 0),
        threads_(builder.machine().threads_for(static_cast<double>(suspects_) / 8)),
        careful_(pooling::portable().build(
            problem, pooling::portable().configs(problem, builder.machine()).front(), builder)) {}

  void exec(const Call& call) const override {
    primitive_.run(call, call.data);
    std::atomic<bool> is_doubtful = false;
    parallel_ranges(call.executor, threads_, suspects_,
                    [&](std::int64_t begin, std::int64_t end, int /*lane*/) {
                      const std::byte* const first =
                          call.operand(suspect_) + begin * size_of(dtype_);
                      if (pooling::has_magnitude_from(pooling::infinity_bits(dtype_), dtype_, first,
                                                      end - begin)) {
                        is_doubtful = true;
                      }
                    });
    if (is_doubtful) careful_->exec(call);
  }

 private:
  onednn::Primitive primitive_;
  DType dtype_;
  int suspect_;  // The operand in which a fault would show.
  std::int64_t suspects_;
  int threads_;
  PlanPtr careful_;
};

Availability check_window(const Pooling& pooling) {
  const Window& window = pooling.window;
  for (const Axis& axis : {window.depth, window.height, window.width}) {
    if (axis.is_uneven) return "oneDNN's windows are all of one length";
    if (axis.dilation > 1) return "oneDNN has only its reference implementation for dilation";
    if (overhang(axis) > 0 && counts_any_padding(window)) {
      return "oneDNN's averages would count ceil mode's overhang";
    }
    if (axis.kernel > axis.input)
      return "oneDNN is not trusted with a kernel longer than the input";
  }
  // It generates code for every tap of a row, and adds them all in f32.
  if (pooling::most_taps(window) > 2048) return "a window has more than 2048 elements";
  return kAvailable;
}

class OnednnPooling final : public Algorithm {
 public:
  OnednnPooling() : Algorithm({"onednn", onednn::revision(1)}) {}

  Availability is_available(const Problem& problem, const Machine& machine) const override {
    if (const Availability library = onednn::is_usable(machine); !library.empty()) return library;
    const Pooling pooling(problem);
    const bool is_byte_maximum = pooling.is_max && size_of(pooling.dtype) == 1;
    if (pooling.dtype != DType::kF32 && pooling.dtype != DType::kBF16 && !is_byte_maximum) {
      return "oneDNN lacks this type, or does not round it exactly";
    }
    if (pooling.has_indices()) return "oneDNN's indices are opaque";
    const auto all_are = [&](auto format) {
      return std::ranges::all_of(problem.operands, [&](const Operand& operand) {
        return operand.layout.has_strides_of(format(operand.layout.dtype, operand.layout.shape));
      });
    };
    if (!all_are(Layout::dense) && !all_are(Layout::channels_last)) {
      return "oneDNN needs dense operands of one format";
    }
    if (problem.bytes() > INT32_MAX) return "oneDNN's offsets are not trusted past 2 GiB";
    return check_window(pooling);
  }

  PlanPtr build(const Problem& problem, const Config& /*config*/, Builder& builder) const override {
    return std::make_unique<OnednnPlan>(problem, Pooling(problem), builder);
  }
};

}  // namespace

const Algorithm& onednn_pooling() {
  static const OnednnPooling algorithm;
  return algorithm;
}

}  // namespace opsel::dnn::cpu
