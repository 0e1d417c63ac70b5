#include <algorithm>
#include <string>

#include "test/conformance/generators.h"
#include "test/conformance/harness.h"
#include "test/conformance/random_layouts.h"

namespace opsel::test {
namespace {

using dnn::concat;
using dnn::Dims;
using Name = std::string_view;

Name random_type(bool allows_integers, dnn::Random& random) {
  if (!random.one_in(4)) return random.pick<Name>({"f32", "f32", "bf16", "f16"});
  return allows_integers ? random.pick<Name>({"f64", "i8", "u8", "i16", "i32", "i64"}) : "f64";
}

// Either the channels or the rows are long enough for several vectors.
Dims random_shape(dnn::Random& random) {
  const int rank = random.pick({1, 2, 2, 2, 3});
  const bool is_deep = random.one_in(2);
  Dims shape = {random_size(random, 2), random_size(random, is_deep ? 70 : 5)};
  for (int dim = 1; dim < rank; ++dim) shape.push_back(random.between(1, rank == 2 ? 12 : 4));
  const std::int64_t longest = rank == 1 ? 300 : 70;
  shape.push_back(std::max<std::int64_t>(1, random_size(random, is_deep ? longest / 7 : longest)));
  return shape;
}

// It may not fit the input.
std::string random_window(int rank, bool is_average, dnn::Random& random) {
  const auto list = [&](int count, std::int64_t low, std::int64_t high) {
    Dims values = {random.between(low, high)};
    if (random.one_in(2)) return values;
    while (values.size() < count) values.push_back(random.between(low, high));
    return values;
  };
  const Dims kernel = random.one_in(2) ? list(rank, 2, 3) : list(rank, 1, random.pick({5, 13, 40}));
  std::string text = concat(" kernel=", kernel);
  if (!random.one_in(4)) text += concat(" stride=", list(rank, 1, random.pick({1, 2, 2, 5})));
  if (!random.one_in(3)) {
    const std::int64_t most = std::ranges::min(kernel) / random.pick({1, 2, 2});
    text += concat(" padding=", list(random.pick({rank, 2 * rank}), most / 2, most));
  }
  if (random.one_in(5)) text += concat(" dilation=", list(rank, 1, 4));
  if (random.one_in(3)) text += " ceil_mode=true";
  if (is_average && random.one_in(2)) text += " count_include_pad=false";
  return text;
}

std::string random_output_size(const Dims& shape, dnn::Random& random) {
  if (random.one_in(3)) return " size=1";
  Dims size;
  for (int dim = 2; dim < shape.size(); ++dim) {
    size.push_back(random.between(1, random.one_in(4) ? shape[dim] + 3 : 6));
  }
  return concat(" size=", size);
}

}  // namespace

std::string random_pooling(std::string_view op, dnn::Random& random) {
  const bool is_backward = op.ends_with("_backward");
  const bool is_max = op.find("max") != Name::npos;
  const bool is_adaptive = op.starts_with("adaptive");
  const Name forward = op.substr(0, op.find("_backward"));
  const Name type = random_type(!is_backward, random);
  const Name format = random.one_in(2) ? ":nhwc" : "";
  for (;;) {
    const Dims shape = random_shape(random);
    const std::string window = is_adaptive ? random_output_size(shape, random)
                                           : random_window(shape.size() - 2, !is_max, random);
    const std::string text = concat(forward, " x=", type, ":", shape, format, window);
    if (refusal_of(text) != "accepted") continue;
    if (!is_backward) return text + (is_max && random.one_in(2) ? " indices=true" : "");

    const std::string pooled = concat(":", parse(text).operands[1].layout.shape, format);
    return concat(op, " grad=", type, pooled, " size=", shape.slice(2, shape.size()),
                  is_max        ? " indices=i64" + pooled
                  : is_adaptive ? ""
                                : window);
  }
}

const Generates kPooling(
    random_pooling,
    {"max_pool", "avg_pool", "adaptive_max_pool", "adaptive_avg_pool", "max_pool_backward",
     "avg_pool_backward", "adaptive_avg_pool_backward"},
    {"max_pool x=f32:67x17x6x6 kernel=6 indices=true", "avg_pool x=f32:67x17x6x6 kernel=6",
     "max_pool x=f32:67x3x6x6 kernel=2", "avg_pool x=f32:67x3x6x6 kernel=2",
     "adaptive_max_pool x=f32:67x3x6x6 size=3", "adaptive_avg_pool x=f32:67x3x6x6 size=3",
     "adaptive_max_pool x=f32:67x17x6x6 size=1", "adaptive_avg_pool x=f32:67x17x6x6 size=1",
     "max_pool_backward grad=f32:67x17x3x3:nhwc indices=i64:67x17x3x3:nhwc size=6x6",
     "avg_pool_backward grad=f32:67x17x3x3 size=6x6 kernel=2",
     "adaptive_avg_pool_backward grad=f32:67x17x2x2 size=5x5"});

}  // namespace opsel::test
