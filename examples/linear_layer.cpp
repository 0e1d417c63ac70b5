// One packed copy of a layer's weights, used by a one-shot call and by a plan.
#include <iostream>
#include <opsel/opsel.hpp>
#include <vector>

int main() try {
  using opsel::Tensor;
  const std::vector<float> x(8 * 64, 1);
  const std::vector<float> weights(32 * 64, 0.5F);
  std::vector<float> out(8 * 32);
  const opsel::Context context;

  const opsel::Packed packed = context.pack(
      "matmul", {Tensor("a", OPSEL_F32, {1, 64}),
                 Tensor("b", OPSEL_F32, {64, 32}, weights.data()).transposed().constant()});

  // A one-shot call finds an algorithm that reads the copy, and keeps the plan for next time.
  context.run("matmul",
              {Tensor("a", OPSEL_F32, {1, 64}, x.data()),
               Tensor("b", OPSEL_F32, {64, 32}, packed).transposed(),
               Tensor("out", OPSEL_F32, {1, 32}, out.data())},
              {{"activation", "relu"}});
  std::cout << "one row: " << out.front() << '\n';

  // A plan is told the format, and runs in the caller's workspace.
  opsel::Policy policy{};
  policy.packed_format = packed.format();
  policy.workspace_limit = 1 << 20;
  const opsel::Plan plan = context.plan("matmul a=f32:8x64 b=f32:64x32:t:const alpha=2", policy);
  std::vector<std::byte> workspace;
  plan.execute({x.data(), packed, out.data()}, workspace);
  std::cout << "eight rows: " << out.back() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
