#include "model.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <stdexcept>

namespace gpt2 {
namespace {

// Attention reads the cache in whole blocks of positions, so that few shapes are planned and tuned.
constexpr std::int64_t kBlock = 32;

}  // namespace

Model::Model(const opsel::Context& context, Checkpoint& checkpoint, opsel_dtype dtype,
             std::int64_t chunk)
    : context_(context),
      config_(checkpoint.config()),
      dtype_(dtype),
      chunk_(std::min(chunk, config_.positions)),
      token_table_(context, dtype,
                   checkpoint.read("wte.weight", {config_.vocabulary, config_.width})),
      position_table_(checkpoint.read("wpe.weight", {config_.positions, config_.width})),
      final_norm_(load_norm(checkpoint, "ln_f")),
      to_logits_(context,
                 {config_.width, config_.vocabulary, OPSEL_F32, "none", /*is_transposed=*/true},
                 token_table_, {}),
      wide_(chunk_ * config_.width),
      narrow_(dtype, chunk_ * config_.width),
      qkv_(dtype, chunk_ * 3 * config_.width),
      inner_(dtype, chunk_ * config_.inner),
      scores_(config_.heads * chunk_ * config_.positions),
      logits_(config_.vocabulary) {
  for (std::int64_t i = 0; i < config_.layers; ++i) {
    layers_.push_back(load_layer(checkpoint, "h." + std::to_string(i)));
  }
}

LayerNorm Model::load_norm(Checkpoint& checkpoint, const std::string& name) const {
  return {checkpoint.read(name + ".weight", {config_.width}),
          checkpoint.read(name + ".bias", {config_.width}), config_.epsilon};
}

Linear Model::load_linear(Checkpoint& checkpoint, const std::string& name,
                          const Linear::Form& form) const {
  Values weights(context_, dtype_, checkpoint.read(name + ".weight", {form.inputs, form.outputs}));
  return {context_, form, weights, checkpoint.read(name + ".bias", {form.outputs})};
}

Model::Layer Model::load_layer(Checkpoint& checkpoint, const std::string& name) const {
  const std::int64_t width = config_.width;
  const std::int64_t inner = config_.inner;
  return {load_norm(checkpoint, name + ".ln_1"),
          load_linear(checkpoint, name + ".attn.c_attn", {width, 3 * width, dtype_}),
          load_linear(checkpoint, name + ".attn.c_proj", {width, width, OPSEL_F32}),
          load_norm(checkpoint, name + ".ln_2"),
          load_linear(checkpoint, name + ".mlp.c_fc", {width, inner, dtype_, "gelu_tanh"}),
          load_linear(checkpoint, name + ".mlp.c_proj", {inner, width, OPSEL_F32}),
          Values(dtype_, config_.positions * width),
          Values(dtype_, config_.positions * width)};
}

std::span<const float> Model::extend(std::span<const Token> tokens) {
  if (tokens.empty() || length_ + std::ssize(tokens) > config_.positions) {
    throw std::invalid_argument("a sequence has 1 to " + std::to_string(config_.positions) +
                                " tokens");
  }
  for (const Token token : tokens) {
    if (token < 0 || token >= config_.vocabulary) {
      throw std::invalid_argument("the vocabulary has no token " + std::to_string(token));
    }
  }
  for (std::int64_t first = 0; first < std::ssize(tokens); first += chunk_) {
    forward(tokens.subspan(first, std::min(chunk_, std::ssize(tokens) - first)));
  }
  to_logits_.apply(1, normalised(final_norm_, std::span(residual_).last(config_.width)),
                   logits_.data());
  return logits_;
}

void Model::forward(std::span<const Token> tokens) {
  const std::int64_t rows = std::ssize(tokens);
  const std::int64_t width = config_.width;
  residual_.resize(rows * width);
  for (std::int64_t row = 0; row < rows; ++row) {
    context_.convert(dtype_, token_table_.at(tokens[row] * width), OPSEL_F32,
                     &residual_[row * width], width);
  }
  add_to(residual_, &position_table_[length_ * width]);
  length_ += rows;

  for (Layer& layer : layers_) {
    layer.to_qkv.apply(rows, normalised(layer.attention_norm, residual_), qkv_.at(0));
    remember(layer, rows);
    // Of what the last layer gives, only the last token's part is ever read.
    const std::int64_t needed = &layer == &layers_.back() ? 1 : rows;
    const std::span<float> x = std::span(residual_).last(needed * width);
    attend(layer, qkv_.at((rows - needed) * 3 * width), needed);
    layer.from_heads.apply(needed, narrowed(x.size()), wide_.data());
    add_to(x, wide_.data());

    layer.expand.apply(needed, normalised(layer.feed_forward_norm, x), inner_.at(0));
    layer.contract.apply(needed, inner_.at(0), wide_.data());
    add_to(x, wide_.data());
  }
}

// Puts the keys and values of the latest tokens in the cache.
void Model::remember(Layer& layer, std::int64_t rows) {
  const std::int64_t width = config_.width;
  const std::int64_t depth = width / config_.heads;
  const std::size_t bytes = depth * opsel_dtype_size(dtype_);
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t head = 0; head < config_.heads; ++head) {
      const std::int64_t from = row * 3 * width + head * depth;
      const std::int64_t to = (head * config_.positions + length_ - rows + row) * depth;
      std::memcpy(layer.keys.at(to), qkv_.at(from + width), bytes);
      std::memcpy(layer.values.at(to), qkv_.at(from + 2 * width), bytes);
    }
  }
}

// For the latest tokens, into wide_. Strides split the heads and join them again, with no copies.
void Model::attend(Layer& layer, const void* queries, std::int64_t rows) {
  using opsel::Tensor;
  const std::int64_t width = config_.width;
  const std::int64_t heads = config_.heads;
  const std::int64_t depth = width / heads;
  const std::int64_t head_stride = config_.positions * depth;
  const std::int64_t seen = std::min((length_ + kBlock - 1) / kBlock * kBlock, config_.positions);
  context_.run(
      "matmul",
      {Tensor("a", dtype_, {heads, rows, depth}, queries).strides({depth, 3 * width, 1}),
       Tensor("b", dtype_, {heads, depth, seen}, layer.keys.at(0)).strides({head_stride, 1, depth}),
       Tensor("out", OPSEL_F32, {heads, rows, seen}, scores_.data())},
      {{"alpha", 1 / std::sqrt(depth)}}, kPolicy);
  for (std::int64_t line = 0; line < heads * rows; ++line) {
    softmax(std::span(scores_).subspan(line * seen, seen), length_ - rows + line % rows + 1);
  }
  context_.run(
      "matmul",
      {Tensor("a", OPSEL_F32, {heads, rows, seen}, scores_.data()),
       Tensor("b", dtype_, {heads, seen, depth}, layer.values.at(0))
           .strides({head_stride, depth, 1}),
       Tensor("out", OPSEL_F32, {heads, rows, depth}, wide_.data()).strides({depth, width, 1})},
      {}, kPolicy);
}

const void* Model::normalised(const LayerNorm& norm, std::span<const float> x) {
  norm.apply(x, wide_.data());
  return narrowed(x.size());
}

// The start of wide_, as the input of a product.
const void* Model::narrowed(std::size_t count) {
  context_.convert(OPSEL_F32, wide_.data(), dtype_, narrow_.at(0), count);
  return narrow_.at(0);
}

}  // namespace gpt2
