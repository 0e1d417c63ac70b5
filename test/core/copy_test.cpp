#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <utility>

#include "dnn/core/scalar.h"
#include "dnn/cpu/copy_plan.h"
#include "dnn/cpu/host.h"
#include "test/conformance/guarded_memory.h"

namespace opsel::test {
namespace {

using dnn::DType;
using dnn::Layout;

// One long dimension among short ones.
dnn::Dims random_shape(dnn::Random& random) {
  dnn::Dims shape = {random.between(1, 600)};
  for (std::int64_t rank = random.between(0, 2); rank > 0; --rank) {
    shape.insert(static_cast<int>(random.between(0, shape.size())), random.pick({1, 2, 3, 5, 17}));
  }
  return shape;
}

// Permuted, with gaps, and reversed here and there.
Layout random_layout(DType dtype, const dnn::Dims& shape, dnn::Random& random) {
  Layout layout = Layout::dense(dtype, shape);
  const std::int64_t first = random.between(0, 2);
  std::int64_t step = random.pick({1, 1, 2, 3});
  for (int i = 0; i < layout.rank(); ++i) {
    const auto dim = static_cast<int>((first + i) % layout.rank());
    layout.strides[dim] = random.one_in(8) ? -step : step;
    step = step * shape[dim] + random.pick({0, 0, 1});
  }
  return layout;
}

TEST(Copy, MovesEachElementAndTouchesNothingElse) {
  constexpr std::array<std::pair<DType, DType>, 7> kTypes = {{{DType::kU8, DType::kU8},
                                                              {DType::kF16, DType::kF16},
                                                              {DType::kF32, DType::kF32},
                                                              {DType::kI64, DType::kI64},
                                                              {DType::kC128, DType::kC128},
                                                              {DType::kBF16, DType::kF32},
                                                              {DType::kF32, DType::kF16}}};
  dnn::Random random(1);
  dnn::SerialExecutor executor;
  for (int round = 0; round < 700; ++round) {
    const auto [from_type, to_type] = kTypes[round % kTypes.size()];
    const dnn::Dims shape = random_shape(random);
    const Layout from = random_layout(from_type, shape, random);
    const Layout to = random_layout(to_type, shape, random);
    const GuardedMemory source(from.extent().size(), random.one_in(2));
    const GuardedMemory target(to.extent().size(), /*guard_at_end=*/true);
    const GuardedMemory expected(to.extent().size(), /*guard_at_end=*/true);
    const std::array<void*, 2> data = {source.data() - from.extent().begin,
                                       target.data() - to.extent().begin};
    dnn::fill_uniform(from, data[0], 0, 100, random);
    for (std::int64_t i = 0; i < to.elements(); ++i) {
      dnn::store(to_type, expected.data() - to.extent().begin, to.offset_of(i),
                 dnn::load(from_type, data[0], from.offset_of(i)));
    }

    const auto isa =
        static_cast<dnn::Isa>(random.between(0, static_cast<int>(dnn::cpu::best_isa())));
    const dnn::Machine machine = {.isa = isa, .threads = 3, .least_share_nanoseconds = 1};
    dnn::cpu::plan_copy(machine, from, to)->exec({data, nullptr, executor, nullptr});
    ASSERT_TRUE(std::ranges::equal(target.pages(), expected.pages())) << "round " << round;
  }
}

}  // namespace
}  // namespace opsel::test
