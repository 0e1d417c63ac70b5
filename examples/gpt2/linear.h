#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "opsel/opsel.hpp"

namespace gpt2 {

// Lengths change from call to call, so leave out algorithms that generate code for each shape.
inline constexpr opsel::Policy kPolicy = {OPSEL_STRATEGY_DEFAULT, 0, OPSEL_CAPTURE_SAFE, nullptr,
                                          nullptr};

// Values of a type that is known at run time.
class Values {
 public:
  Values(opsel_dtype dtype, std::int64_t count)
      : dtype_(dtype), bytes_(count * opsel_dtype_size(dtype)) {}
  Values(const opsel::Context& context, opsel_dtype dtype, const std::vector<float>& from)
      : Values(dtype, std::ssize(from)) {
    context.convert(OPSEL_F32, from.data(), dtype, at(0), from.size());
  }

  opsel_dtype dtype() const { return dtype_; }
  std::byte* at(std::int64_t index) { return &bytes_[index * opsel_dtype_size(dtype_)]; }

 private:
  opsel_dtype dtype_;
  std::vector<std::byte> bytes_;
};

// activation(x @ weights + bias), for any number of rows, from one packed copy of the weights.
class Linear {
 public:
  struct Form {
    std::int64_t inputs;
    std::int64_t outputs;
    opsel_dtype result;
    const char* activation = "none";
    bool is_transposed = false;
  };

  // The input has the type of the weights. An empty bias is none.
  Linear(opsel::Context context, const Form& form, Values& weights, std::vector<float> bias);

  void apply(std::int64_t rows, const void* x, void* out) const;

 private:
  std::vector<opsel::Tensor> operands(std::int64_t rows, const void* x, opsel::Argument weights,
                                      void* out) const;

  opsel::Context context_;
  Form form_;
  opsel_dtype dtype_;
  std::vector<float> bias_;
  opsel::Packed weights_;
};

}  // namespace gpt2
