// Lines of more than 2^31 elements. They need 4 GiB and a minute, so they run only with
// --gtest_also_run_disabled_tests.
#include <gtest/gtest.h>

#include <algorithm>

#include "dnn/core/element_type.h"
#include "test/ops/fold/running.h"

namespace opsel::test {
namespace {

using dnn::concat;

constexpr std::int64_t kEdge = std::int64_t{1} << 31;
constexpr std::int64_t kLength = kEdge + 1003;

TEST(Fold, DISABLED_HugeScan) {
  std::vector<dnn::BF16> x(kLength);
  const auto value = [](double real) { return hwy::ConvertScalarTo<dnn::BF16>(real); };
  for_each_native_algorithm(
      concat("cumsum x=bf16:", kLength, " dim=0"), {x.data(), x.data()},
      [&](const std::string& name, const auto& execute) {
        const std::vector<std::int64_t> ones = {3, kEdge / 2, kEdge - 1, kEdge + 5, kLength - 1};
        std::ranges::fill(x, value(0));
        for (const std::int64_t place : ones) x[place] = value(1);
        execute();
        for (int before = 0; const std::int64_t place : ones) {
          EXPECT_EQ(hwy::F32FromBF16(x[place - 1]), before) << name << " before " << place;
          EXPECT_EQ(hwy::F32FromBF16(x[place]), ++before) << name << " at " << place;
        }
      });
}

TEST(Fold, DISABLED_HugeReduction) {
  std::vector<std::uint8_t> x(kLength, 3);
  x[kEdge + 7] = 200;
  std::int64_t sum = 0;
  for_each_native_algorithm(concat("sum x=u8:", kLength), {x.data(), &sum},
                            [&](const std::string& name, const auto& execute) {
                              sum = 0;
                              execute();
                              EXPECT_EQ(sum, 3 * kLength + 197) << name;
                            });
  std::array<std::uint8_t, 3> largest{};
  for_each_native_algorithm(concat("amax x=u8:", kLength / 3, "x3 dim=0"),
                            {x.data(), largest.data()},
                            [&](const std::string& name, const auto& execute) {
                              largest = {};
                              execute();
                              EXPECT_EQ(largest, (std::array<std::uint8_t, 3>{200, 3, 3})) << name;
                            });
}

}  // namespace
}  // namespace opsel::test
