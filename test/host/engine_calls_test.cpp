// The calls that load a model: converting weights, and packing them in one step.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cmath>

#include "opsel/opsel.hpp"

namespace opsel::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Convert, RoundsToNearestEvenAndWidensExactly) {
  const Context context;
  std::array<float, 4> wide = {1 + 0x1p-8F, 1 + 0x3p-8F, -70000, INFINITY};
  std::array<std::uint16_t, 4> narrow{};
  context.convert(OPSEL_F32, wide.data(), OPSEL_F16, narrow.data(), 4);
  EXPECT_THAT(narrow, ElementsAre(0x3c04, 0x3c0c, 0xfc00, 0x7c00));
  context.convert(OPSEL_F32, wide.data(), OPSEL_BF16, narrow.data(), 4);
  EXPECT_THAT(narrow, ElementsAre(0x3f80, 0x3f82, 0xc789, 0x7f80));
  context.convert(OPSEL_BF16, narrow.data(), OPSEL_F32, wide.data(), 4);
  context.convert(OPSEL_F32, &wide[2], OPSEL_F32, wide.data(), 1);
  context.convert(OPSEL_F32, nullptr, OPSEL_F16, nullptr, 0);
  EXPECT_THAT(wide, ElementsAre(-70144, 1 + 0x1p-6F, -70144, INFINITY));
}

TEST(Convert, RefusesWhatItCannotDo) {
  const Context context;
  std::array<float, 8> memory{};
  const auto refuses = [&](opsel_dtype from, void* to, std::size_t count, const char* cause) {
    EXPECT_THAT([&] { context.convert(from, memory.data(), OPSEL_F16, to, count); },
                ThrowsMessage<Error>(HasSubstr(cause)));
  };
  refuses(OPSEL_BF16, &memory[4], 4, "cannot convert bf16 to f16");
  refuses(static_cast<opsel_dtype>(OPSEL_C128 + 1), &memory[4], 4, "unknown");
  refuses(OPSEL_F32, &memory[3], 4, "overlap");
  refuses(OPSEL_F32, nullptr, 4, "null");
  refuses(OPSEL_F32, reinterpret_cast<char*>(&memory[4]) + 1, 4, "not aligned");
  refuses(OPSEL_F32, &memory[4], SIZE_MAX, "too large");
}

TEST(ContextPack, TakesTheOneConstantTensorWhereverItIsListed) {
  const Context context;
  const std::array<float, 2> values = {2, 3};
  const Tensor a("a", OPSEL_F32, {1, 2}, values.data());
  Tensor b("b", OPSEL_F32, {2, 1}, values.data());
  EXPECT_THAT([&] { context.pack("matmul", {a, b}); },
              ThrowsMessage<Error>(HasSubstr("exactly one")));
  const Packed packed = context.pack("matmul", {b.constant(), a});
  float out = 0;
  context.run("matmul", {a, {"b", OPSEL_F32, {2, 1}, packed}, {"out", OPSEL_F32, {1, 1}, &out}});
  EXPECT_EQ(out, 13);
}

}  // namespace
}  // namespace opsel::test
