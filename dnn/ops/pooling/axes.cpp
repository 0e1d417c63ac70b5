#include "dnn/ops/pooling/axes.h"

#include <algorithm>
#include <array>

namespace opsel::dnn {
namespace {

// These keep positions far from overflow, and the search for an empty window short.
constexpr std::int64_t kMaxAttribute = (std::int64_t{1} << 31) - 1;
constexpr std::int64_t kMaxDilation = std::int64_t{1} << 24;
constexpr double kMaxProduct = 0x1p62;

constexpr std::array<Axis Window::*, 3> kAxes = {&Window::depth, &Window::height, &Window::width};

Axis Window::* axis_of(int dim, int rank) { return kAxes[kAxes.size() - rank + dim]; }

Dims bounded(const Dims& values, int rank, std::string_view name, std::int64_t least,
             std::int64_t most = kMaxAttribute) {
  const Dims all = per_dimension(values, rank, name, least);
  if (std::ranges::max(all) > most) reject(name, " ", values, " is past the limit of ", most);
  return all;
}

std::int64_t count_windows(const Axis& axis, bool ceil_mode) {
  const std::int64_t room =
      axis.input + axis.pad_begin + axis.pad_end - axis.span() + (ceil_mode ? axis.stride - 1 : 0);
  if (room < 0) return 0;
  const std::int64_t last = room / axis.stride;
  const bool starts_in_padding = last * axis.stride >= axis.input + axis.pad_begin;
  return ceil_mode && starts_in_padding ? last : last + 1;
}

// Returns -1 if there is none.
std::int64_t find_empty_window(const Axis& axis) {
  // Between the ends, a window can only be empty by stepping over the whole input. Whether it does
  // repeats after `dilation` windows.
  const std::int64_t suspects = axis.dilation > axis.input ? axis.dilation : 1;
  for (std::int64_t at = 0; at < std::min(suspects, axis.output); ++at) {
    if (axis.taps(at).count == 0) return at;
  }
  return axis.taps(axis.output - 1).count == 0 ? axis.output - 1 : -1;
}

}  // namespace

Dims per_dimension(const Dims& values, int rank, std::string_view name, std::int64_t least) {
  if (values.size() != 1 && values.size() != rank) {
    reject(name, " has ", values.size(), " values, but the operand has ", rank,
           " spatial dimensions after its batch and channels");
  }
  if (std::ranges::min(values) < least) reject(name, " must be at least ", least, ", not ", values);
  return values.size() == 1 ? Dims::filled(rank, values[0]) : values;
}

Dims collect(const Window& window, int rank, std::int64_t Axis::* field) {
  Dims values;
  for (int dim = 0; dim < rank; ++dim) values.push_back(window.*axis_of(dim, rank).*field);
  return values;
}

Window sliding_window(const Dims& input, const WindowAttributes& attributes) {
  const int rank = input.size();
  const Dims& padding = attributes.padding;
  const bool has_both_ends = padding.size() == 2 * rank;
  const Dims kernel = bounded(attributes.kernel, rank, "kernel", 1);
  const Dims stride = bounded(attributes.stride, rank, "stride", 1);
  const Dims dilation = bounded(attributes.dilation, rank, "dilation", 1, kMaxDilation);
  const Dims starts = bounded(has_both_ends ? padding.slice(0, rank) : padding, rank, "padding", 0);
  const Dims ends =
      has_both_ends ? bounded(padding.slice(rank, 2 * rank), rank, "padding", 0) : starts;

  Window window;
  double volume = 1;
  for (int dim = 0; dim < rank; ++dim) {
    Axis& axis = window.*axis_of(dim, rank);
    axis = {.input = input[dim],
            .kernel = kernel[dim],
            .stride = stride[dim],
            .dilation = kernel[dim] == 1 ? 1 : dilation[dim],
            .pad_begin = starts[dim],
            .pad_end = ends[dim],
            .counts_padding = attributes.counts_padding};
    axis.output = count_windows(axis, attributes.ceil_mode);
    if (axis.output == 0) {
      reject("the window spans ", axis.span(), " elements of spatial dimension ", dim,
             ", which has only ", axis.input + axis.pad_begin + axis.pad_end, " with its padding");
    }
    if (const std::int64_t empty = find_empty_window(axis); empty >= 0) {
      reject("window ", empty, " of spatial dimension ", dim, " holds only padding");
    }
    volume *= static_cast<double>(axis.kernel);
  }
  if (volume > kMaxProduct) reject("kernel ", kernel, " has more than 2^62 elements");
  return window;
}

Window adaptive_window(const Dims& input, const Dims& output) {
  Window window;
  for (int dim = 0; dim < input.size(); ++dim) {
    Axis& axis = window.*axis_of(dim, input.size());
    axis = {.input = input[dim], .output = output[dim]};
    if (axis.output == 0) continue;
    axis.is_uneven = axis.input % axis.output != 0;
    axis.stride = ceil_div(axis.input, axis.output);
    axis.kernel = std::min(axis.input, axis.stride + (axis.is_uneven ? 1 : 0));
    if (axis.is_uneven &&
        static_cast<double>(axis.input) * static_cast<double>(axis.output) > kMaxProduct) {
      reject("the product of sizes ", axis.input, " and ", axis.output, " is past 2^62");
    }
  }
  return window;
}

}  // namespace opsel::dnn
