// Continues a sequence of token ids with GPT-2. docs/embedding.md walks through it.

#include <CLI/CLI.hpp>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <iostream>
#include <map>
#include <stdexcept>

#include "model.h"
#include "sampler.h"

namespace gpt2 {
namespace {

struct Options {
  std::string folder;
  std::vector<Token> prompt;
  std::string dtype = "f32";
  std::int64_t tokens = 32;
  int samples = 1;
  std::int64_t chunk = 256;
  std::string logits;
  Sampler::Settings sampling;
};

const std::map<std::string, opsel_dtype> kTypes = {
    {"f32", OPSEL_F32}, {"bf16", OPSEL_BF16}, {"f16", OPSEL_F16}};

void declare(CLI::App& app, Options& options) {
  const CLI::Range positive(1, 1 << 20);
  app.option_defaults()->always_capture_default();
  app.add_option("model", options.folder, "A folder with config.json and model.safetensors")
      ->required();
  app.add_option("prompt", options.prompt, "Token ids")->required();
  app.add_option("--dtype", options.dtype, "The type of the weights")->check(CLI::IsMember(kTypes));
  app.add_option("--tokens", options.tokens, "How many to add")->check(positive);
  app.add_option("--samples", options.samples, "How many times to start from the prompt")
      ->check(positive);
  app.add_option("--temperature", options.sampling.temperature, "0 is greedy");
  app.add_option("--top-p", options.sampling.top_p, "The probability to draw from, up to 1");
  app.add_option("--seed", options.sampling.seed, "For the draws");
  app.add_option("--chunk", options.chunk, "Prompt tokens to read at a time")->check(positive);
  app.add_option("--logits", options.logits, "A file for the logits of each draw, as raw f32");
}

void check(const Options& options, const Config& config) {
  const auto [temperature, top_p, seed] = options.sampling;
  if (!(temperature >= 0)) throw std::invalid_argument("--temperature must be 0 or more");
  const bool is_share = top_p > 0 && top_p <= 1;  // NaN is not.
  if (!is_share) throw std::invalid_argument("--top-p must be above 0, up to 1");
  if (std::ssize(options.prompt) + options.tokens > config.positions) {
    throw std::invalid_argument("the prompt and --tokens exceed the model's " +
                                std::to_string(config.positions) + " positions");
  }
}

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void generate(const Options& options) {
  const opsel::Context
      context;  // OPSEL_RECORD, OPSEL_CACHE and the like are all that tuning needs.
  Checkpoint checkpoint(context, options.folder);
  check(options, checkpoint.config());
  Model model(context, checkpoint, kTypes.at(options.dtype), options.chunk);
  Sampler sampler(context, options.sampling);
  std::ofstream file;
  if (!options.logits.empty()) file.open(options.logits, std::ios::binary);
  const auto draw_after = [&](std::span<const Token> tokens) {
    const std::span<const float> logits = model.extend(tokens);
    if (!options.logits.empty() &&
        !file.write(reinterpret_cast<const char*>(logits.data()), std::ssize(as_bytes(logits)))
             .flush()) {
      throw std::runtime_error("cannot write " + options.logits);
    }
    return sampler.draw(logits);
  };

  for (int sample = 0; sample < options.samples; ++sample) {
    model.clear();
    const double start = now();
    std::vector<Token> drawn = {draw_after(options.prompt)};
    const double prefilled = now();
    while (std::ssize(drawn) < options.tokens) drawn.push_back(draw_after({&drawn.back(), 1}));
    const double end = now();

    for (const Token& token : drawn) std::cout << token << (&token == &drawn.back() ? '\n' : ' ');
    std::fprintf(stderr, "prefill %.1f tokens/s, decode %.1f tokens/s\n",
                 static_cast<double>(options.prompt.size()) / (prefilled - start),
                 static_cast<double>(drawn.size() - 1) / (end - prefilled));
  }
}

}  // namespace
}  // namespace gpt2

int main(int argc, char** argv) {
  try {
    CLI::App app("Continues a sequence of token ids with GPT-2");
    gpt2::Options options;
    gpt2::declare(app, options);
    try {
      app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app.exit(error) == 0 ? 0 : 2;
    }
    gpt2::generate(options);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "gpt2: %s\n", error.what());
    return dynamic_cast<const std::invalid_argument*>(&error) != nullptr ? 2 : 1;
  }
}
