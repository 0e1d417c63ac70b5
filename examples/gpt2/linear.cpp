#include "linear.h"

#include <utility>

namespace gpt2 {

// Most calls have one row, so that problem chooses the format. Prompts use what can read it.
Linear::Linear(opsel::Context context, const Form& form, Values& weights, std::vector<float> bias)
    : context_(std::move(context)),
      form_(form),
      dtype_(weights.dtype()),
      bias_(std::move(bias)),
      weights_(context_.pack("matmul", operands(1, nullptr, weights.at(0), nullptr),
                             {{"activation", form.activation}}, kPolicy)) {}

void Linear::apply(std::int64_t rows, const void* x, void* out) const {
  context_.run("matmul", operands(rows, x, weights_, out), {{"activation", form_.activation}},
               kPolicy);
}

std::vector<opsel::Tensor> Linear::operands(std::int64_t rows, const void* x,
                                            opsel::Argument weights, void* out) const {
  opsel::Tensor b("b", dtype_, {form_.inputs, form_.outputs}, weights);
  if (form_.is_transposed) b.transposed();
  std::vector<opsel::Tensor> tensors = {{"a", dtype_, {rows, form_.inputs}, x},
                                        b.constant(),
                                        {"out", form_.result, {rows, form_.outputs}, out}};
  if (!bias_.empty()) tensors.push_back({"bias", OPSEL_F32, {form_.outputs}, bias_.data()});
  return tensors;
}

}  // namespace gpt2
