#include "test/conformance/random_layouts.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace opsel::test {
namespace {

dnn::Layout random_layout(const dnn::Layout& given, bool may_broadcast, dnn::Random& random) {
  if (given.rank() == 0) return given;
  const auto any_dim = [&] { return static_cast<int>(random.between(0, given.rank() - 1)); };
  dnn::Dims order = given.memory_order();
  if (random.one_in(4)) std::swap(order[any_dim()], order[any_dim()]);
  dnn::Dims padded = given.shape;
  if (!random.one_in(3)) padded[any_dim()] += random.between(1, 5);
  dnn::Layout layout = dnn::Layout::dense_in_order(given.dtype, padded, order);
  layout.shape = given.shape;
  if (random.one_in(6)) {
    for (std::int64_t& stride : layout.strides) stride *= 2;
  }
  if (random.one_in(6)) layout.strides[any_dim()] *= -1;
  if (may_broadcast && random.one_in(6)) layout.strides[any_dim()] = 0;
  return layout;
}

}  // namespace

std::int64_t random_size(dnn::Random& random, std::int64_t largest) {
  if (random.one_in(60)) return 0;
  if (random.one_in(10)) return 1;
  if (random.one_in(3)) {
    return std::min<std::int64_t>(largest,
                                  (8 << random.between(0, 5)) + random.pick({-1, 0, 0, 1}));
  }
  return random.between(1, random.one_in(2) ? largest : std::min<std::int64_t>(largest, 20));
}

dnn::Problem with_random_layouts(const dnn::Problem& problem, dnn::Random& random, bool in_place) {
  dnn::Description varied = problem;
  const bool is_plain = random.one_in(2);
  const bool is_constant = random.one_in(2);
  int shared = -1;
  for (int i = 0; i < problem.size(); ++i) {
    dnn::Operand& operand = varied.operands[i];
    const dnn::Role& role = problem.role_of(i);
    if (in_place && role.is(dnn::Role::kInPlace)) shared = i;
    operand.given = dnn::Operand::Given::kLayout;
    operand.constant = is_constant;
    // Integer inputs may be offsets or indices, whose values a broadcast would spoil.
    const bool may_broadcast =
        !problem.is_output(i) && i != shared && !is_integer(operand.layout.dtype);
    if (!is_plain && random.one_in(2)) {
      operand.layout = random_layout(operand.layout, may_broadcast, random);
    }
    if (problem.is_output(i) && shared >= 0) {
      const dnn::Layout& input = varied.operands[std::exchange(shared, -1)].layout;
      if (input.shape == operand.layout.shape) operand.layout.strides = input.strides;
    }
  }
  return dnn::Problem(std::move(varied));
}

void sprinkle_special_values(const dnn::Problem& problem, dnn::Data data, dnn::Random& random) {
  for (int i = 0; !problem.is_output(i); ++i) {
    const dnn::Layout& layout = problem.operands[i].layout;
    if (!is_float(layout.dtype) || layout.elements() == 0) continue;
    for (std::int64_t count = random.between(0, 3); count > 0; --count) {
      const std::int64_t last = layout.elements() - 1;
      const auto position =
          random.pick<std::int64_t>({0, last, random.between(0, last), random.between(0, last)});
      dnn::store(layout.dtype, data[i], layout.offset_of(position),
                 random.pick<double>({NAN, INFINITY, -INFINITY, 0}));
    }
  }
}

}  // namespace opsel::test
