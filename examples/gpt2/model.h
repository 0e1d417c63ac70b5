#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "checkpoint.h"
#include "elementwise.h"
#include "linear.h"

namespace gpt2 {

using Token = std::int64_t;

// GPT-2 and one sequence. Weights, the inputs of products and the key-value cache have the type
// `dtype`. Sums, the residual stream and the logits are f32.
class Model {
 public:
  // Prompts are read `chunk` tokens at a time, which bounds the memory for activations.
  Model(const opsel::Context& context, Checkpoint& checkpoint, opsel_dtype dtype,
        std::int64_t chunk);

  // Adds tokens to the sequence, and returns the logits of the next one.
  std::span<const float> extend(std::span<const Token> tokens);
  void clear() { length_ = 0; }

 private:
  struct Layer {
    LayerNorm attention_norm;
    Linear to_qkv;
    Linear from_heads;
    LayerNorm feed_forward_norm;
    Linear expand;
    Linear contract;
    Values keys;  // Both are heads x positions x head width.
    Values values;
  };

  LayerNorm load_norm(Checkpoint& checkpoint, const std::string& name) const;
  Linear load_linear(Checkpoint& checkpoint, const std::string& name,
                     const Linear::Form& form) const;
  Layer load_layer(Checkpoint& checkpoint, const std::string& name) const;

  void forward(std::span<const Token> tokens);
  void remember(Layer& layer, std::int64_t rows);
  void attend(Layer& layer, const void* queries, std::int64_t rows);
  const void* normalised(const LayerNorm& norm, std::span<const float> x);
  const void* narrowed(std::size_t count);

  opsel::Context context_;
  Config config_;
  opsel_dtype dtype_;
  std::int64_t chunk_;
  Values token_table_;
  std::vector<float> position_table_;
  std::vector<Layer> layers_;
  LayerNorm final_norm_;
  Linear to_logits_;
  std::int64_t length_ = 0;

  // The activations of one chunk.
  std::vector<float> residual_;
  std::vector<float> wide_;
  Values narrow_;
  Values qkv_;
  Values inner_;
  std::vector<float> scores_;
  std::vector<float> logits_;
};

}  // namespace gpt2
