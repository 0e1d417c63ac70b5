#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <vector>

#include "opsel/opsel.hpp"

namespace gpt2 {

struct Config {
  std::int64_t layers;
  std::int64_t heads;
  std::int64_t width;
  std::int64_t inner;  // The width inside the feed-forward block.
  std::int64_t positions;
  std::int64_t vocabulary;
  float epsilon;
};

// A model's folder as Hugging Face saves it: config.json and model.safetensors.
class Checkpoint {
 public:
  Checkpoint(opsel::Context context, const std::filesystem::path& folder);

  const Config& config() const { return config_; }
  // The tensor must have this shape. It may be stored in f32, bf16 or f16.
  std::vector<float> read(const std::string& name, const std::vector<std::int64_t>& shape);

 private:
  struct Entry {
    std::string dtype;
    std::vector<std::int64_t> shape;
    std::uint64_t begin;
    std::uint64_t end;
  };

  void read_header();
  [[noreturn]] void refuse(const std::string& cause) const;

  opsel::Context context_;
  Config config_;
  std::filesystem::path path_;
  std::ifstream file_;
  std::map<std::string, Entry> entries_;
};

}  // namespace gpt2
