// What the C and C++ interfaces cost beyond the kernel: ./dev overheads
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <string>
#include <vector>

#include "opsel/opsel.hpp"

namespace {

// Calls body(i) with a new i each time, and prints the median of several rounds.
template <class Body>
void report(const char* name, int calls, Body body) {
  std::array<double, 15> rounds{};
  std::int64_t serial = 0;
  for (double& round : rounds) {
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < calls; ++call) body(++serial);
    round =
        std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(rounds);
  std::printf("%8.0f ns  %s\n", rounds[rounds.size() / 2] / calls, name);
}

void measure() {
  const opsel::Context context;
  std::array<float, 3> data = {1, 2, 0};
  const std::array<opsel_argument, 3> arguments = {
      {{data.data(), nullptr}, {&data[1], nullptr}, {&data[2], nullptr}}};
  const opsel::Plan plan = context.plan("matmul a=f32:1x1 b=f32:1x1");
  std::vector<std::byte> workspace(plan.workspace());
  report("C: execute a 1x1x1 matmul, its kernel included", 100000, [&](std::int64_t) {
    opsel::check(opsel_plan_execute(plan.get(), arguments.data(), 3, workspace.data(),
                                    workspace.size(), nullptr));
  });
  report("C++: the same", 100000,
         [&](std::int64_t) { plan.execute({data.data(), &data[1], &data[2]}, workspace); });

  const opsel_description seen{"matmul", plan.problem().operands().begin(), 3, nullptr, 0};
  report("C: one-shot call on that problem", 100000, [&](std::int64_t) {
    opsel::check(opsel_run(context.get(), &seen, arguments.data(), nullptr, nullptr));
  });
  report("C++: the same", 100000, [&](std::int64_t) {
    context.run("matmul", {{"a", OPSEL_F32, {1, 1}, data.data()},
                           {"b", OPSEL_F32, {1, 1}, &data[1]},
                           {"out", OPSEL_F32, {1, 1}, &data[2]}});
  });

  report(
      "describe and plan a new shape: attention scores over a cache", 200,
      [&](std::int64_t length) {
        context.plan({"matmul",
                      {{"a", OPSEL_F32, {12, 1, 64}},
                       opsel::Tensor("b", OPSEL_F32, {12, 64, length}).strides({1 << 18, 1, 64})}});
      });
  report("the same: attention values", 200, [&](std::int64_t length) {
    context.plan({"matmul",
                  {{"a", OPSEL_F32, {12, 1, length}},
                   opsel::Tensor("b", OPSEL_F32, {12, length, 64}).strides({1 << 18, 64, 1})}});
  });
  report("the same: a linear layer with constant weights", 200, [&](std::int64_t rows) {
    context.plan({"matmul",
                  {{"a", OPSEL_BF16, {rows, 768}},
                   opsel::Tensor("b", OPSEL_BF16, {768, 3072}).transposed().constant(),
                   {"bias", OPSEL_BF16, {3072}}}});
  });
  report("the same: routed experts", 200, [&](std::int64_t rows) {
    context.plan({"segment_matmul",
                  {{"x", OPSEL_BF16, {rows, 512}},
                   {"ptr", OPSEL_I64, {17}},
                   opsel::Tensor("w", OPSEL_BF16, {16, 512, 768}).constant()}});
  });
  for (const char* op : {"cumsum", "logsumexp"}) {
    report((std::string("the same: ") + op).c_str(), 200, [&](std::int64_t length) {
      context.plan({op, {{"x", OPSEL_F32, {12, length}}}, {{"dim", 1}}});
    });
  }
  report("the same: max_pool", 200, [&](std::int64_t width) {
    context.plan({"max_pool",
                  {{"x", OPSEL_F32, {1, 64, 56, 8 + width}}},
                  {{"kernel", 3}, {"stride", 2}, {"padding", 1}}});
  });
}

}  // namespace

int main() try { measure(); } catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
