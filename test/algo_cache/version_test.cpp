// version-1.opsel was written by the first release. Never regenerate it: add a file for a new
// format.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "algo_cache/store.h"

namespace opsel::test {
namespace {

TEST(Version1, OpensWhole) {
  const std::vector<cache::Record> expected = {
      {.machine = "AMD EPYC (26-2), avx2, 1 thread",
       .problem = "matmul a=f32:1x64 b=f32:64x64",
       .heuristic = "reference",
       .candidates = {{"reference", "1", "", "", 2.5e-5, 0.25, 0, 11}},
       .bucket = 7,
       .work = 25088,
       .count = 1,
       .tuned_at = 1'798'000'000'000'000'000,
       .device = "cpu",
       .lineup = "reference"},
      {.machine = "AMD EPYC (26-2), avx512_bf16, 2 threads",
       .problem = "matmul a=bf16:8x64 b=bf16:64x64:const",
       .heuristic = "onednn",
       .candidates = {{"bf16_via_f32(reference)", "1,1", "plain", "", 1e-6, 0.015625, 5'000'000'000,
                       8},
                      {"onednn", "3.13.4", "onednn/64x64", "", 2e-6, 0.5, 67072, 0},
                      {"packed[rows=96,threads=2]", "1", "panels", "out at offset 0 is 1, not 2", 0,
                       0, 256, 7}},
       .bucket = 0xfedc'ba98'7654'3210,
       .work = 75776,
       .count = 48,
       .tuned_at = 1'798'000'001'000'000'000,
       .device = "cpu",
       .lineup = "packed onednn bf16_via_f32 reference"}};
  cache::Store store;
  ASSERT_TRUE(store.load(OPSEL_TEST_DIR "/algo_cache/version-1.opsel"));
  EXPECT_EQ(store.records(), expected);
  EXPECT_THAT(store.find(expected[1].machine, expected[1].problem), testing::Pointee(expected[1]));
  EXPECT_THAT(store.nearest(expected[0].machine, 7, 1), testing::Pointee(expected[0]));
}

}  // namespace
}  // namespace opsel::test
