#include "checkpoint.h"

#include <nlohmann/json.hpp>
#include <stdexcept>
#include <utility>

namespace gpt2 {
namespace {

using nlohmann::json;

constexpr std::int64_t kLargestSize = 1 << 20;
constexpr std::uint64_t kLargestHeader = 100 << 20;

Config parse_config(const json& given) {
  // Settings that this engine has one answer to.
  const json fixed = {{"model_type", "gpt2"},
                      {"activation_function", "gelu_new"},
                      {"scale_attn_weights", true},
                      {"scale_attn_by_inverse_layer_idx", false},
                      {"tie_word_embeddings", true}};
  for (const auto& [name, value] : fixed.items()) {
    if (given.value(name, value) != value)
      throw std::runtime_error(name + " must be " + value.dump());
  }
  const auto size = [&](const std::string& name) {
    const std::int64_t value = given.at(name);
    if (value < 1 || value > kLargestSize) throw std::runtime_error(name + " is out of range");
    return value;
  };
  if (size("n_embd") % size("n_head") != 0) throw std::runtime_error("n_head must divide n_embd");
  return {.layers = size("n_layer"),
          .heads = size("n_head"),
          .width = size("n_embd"),
          .inner = given.value("n_inner", json()).is_null() ? 4 * size("n_embd") : size("n_inner"),
          .positions = size("n_positions"),
          .vocabulary = size("vocab_size"),
          .epsilon = given.value("layer_norm_epsilon", 1e-5F)};
}

Config read_config(const std::filesystem::path& path) {
  try {
    std::ifstream file(path);
    if (!file) throw std::runtime_error("cannot be opened");
    return parse_config(json::parse(file));
  } catch (const std::exception& error) {
    throw std::invalid_argument(path.string() + ": " + error.what());
  }
}

}  // namespace

Checkpoint::Checkpoint(opsel::Context context, const std::filesystem::path& folder)
    : context_(std::move(context)),
      config_(read_config(folder / "config.json")),
      path_(folder / "model.safetensors"),
      file_(path_, std::ios::binary) {
  if (!file_) refuse("cannot be opened");
  try {
    read_header();
  } catch (const json::exception& error) {
    refuse(error.what());
  }
}

void Checkpoint::refuse(const std::string& cause) const {
  throw std::invalid_argument(path_.string() + ": " + cause);
}

// The file is the length of a JSON header, the header, and then the bytes of the tensors.
void Checkpoint::read_header() {
  const std::uint64_t file_size = std::filesystem::file_size(path_);
  std::uint64_t length = 0;
  file_.read(reinterpret_cast<char*>(&length), sizeof length);
  const std::uint64_t start = sizeof length + length;
  if (length > kLargestHeader || start > file_size) refuse("is not a safetensors file");
  std::string text(length, ' ');
  file_.read(text.data(), std::ssize(text));

  const json header = json::parse(text);
  for (const auto& [key, tensor] : header.items()) {
    if (key == "__metadata__") continue;
    const auto [begin, end] =
        tensor.at("data_offsets").get<std::pair<std::uint64_t, std::uint64_t>>();
    if (begin > end || end > file_size - start) refuse("is cut short within " + key);
    const std::string_view prefix = "transformer.";  // Some checkpoints have it, and some do not.
    entries_[key.starts_with(prefix) ? key.substr(prefix.size()) : key] = {
        tensor.at("dtype"), tensor.at("shape"), start + begin, start + end};
  }
}

std::vector<float> Checkpoint::read(const std::string& name,
                                    const std::vector<std::int64_t>& shape) {
  static const std::map<std::string, opsel_dtype> kTypes = {
      {"F32", OPSEL_F32}, {"BF16", OPSEL_BF16}, {"F16", OPSEL_F16}};
  if (!entries_.contains(name)) refuse("has no tensor " + name);
  const Entry& entry = entries_[name];
  if (!kTypes.contains(entry.dtype)) refuse(name + " must be F32, BF16 or F16");
  const opsel_dtype dtype = kTypes.at(entry.dtype);
  std::size_t count = 1;
  for (const std::int64_t size : shape) count *= size;
  if (entry.shape != shape || entry.end - entry.begin != count * opsel_dtype_size(dtype)) {
    refuse(name + " does not have the size that config.json gives it");
  }

  std::vector<char> stored(entry.end - entry.begin);
  file_.seekg(static_cast<std::streamoff>(entry.begin));
  if (!file_.read(stored.data(), std::ssize(stored))) refuse("cannot be read");
  std::vector<float> values(count);
  context_.convert(dtype, stored.data(), OPSEL_F32, values.data(), count);
  return values;
}

}  // namespace gpt2
