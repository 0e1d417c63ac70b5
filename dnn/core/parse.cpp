#include "dnn/core/parse.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "dnn/core/operator.h"

namespace opsel::dnn {
namespace {

// Splits at white space, except around '=', where people put it by habit.
std::vector<std::string> words_of(std::string_view text) {
  constexpr std::string_view kBlank = " \t\r\n\f\v";
  std::vector<std::string> words;
  for (std::size_t start = text.find_first_not_of(kBlank); start != std::string_view::npos;) {
    const std::size_t end = text.find_first_of(kBlank, start);
    const std::string word = lowercase(text.substr(start, end - start));
    const bool continues =
        words.size() > 1 && (word.starts_with('=') ||
                             (words.back().ends_with('=') && word.find('=') == std::string::npos));
    if (!continues) words.emplace_back();
    words.back() += word;
    start = text.find_first_not_of(kBlank, end);
  }
  return words;
}

bool is_tagged_list(std::string_view field, char tag) {
  return field.size() > 1 && field[0] == tag &&
         std::string_view("+-0123456789").find(field[1]) != std::string_view::npos;
}

Layout parse_layout(std::string_view field, const Layout& dense) {
  if (is_tagged_list(field, 's')) {
    return {dense.dtype, dense.shape, parse_dims(field.substr(1), "strides")};
  }
  // The last two are listed for the sake of the suggestion.
  constexpr std::array<std::string_view, 4> kNames = {"t", "nhwc", "const", "s<strides>"};
  const int index = find_name(field, kNames, "layout");
  if (index > 1) reject("write strides as in s1x768");
  return (index == 0 ? Layout::transposed : Layout::channels_last)(dense.dtype, dense.shape);
}

Operand parse_operand(int role, std::string_view text) {
  const std::vector<std::string_view> fields = split(text, ':');
  const auto dtype = static_cast<DType>(find_name(fields[0], kDTypeNames, "type"));
  if (fields.size() == 1) return {role, {dtype, {}, {}}, false, Operand::Given::kType};
  Operand operand{role, Layout::dense(dtype, parse_dims(fields[1], "shape"))};
  bool has_layout = false;
  for (const std::string_view field : std::span(fields).subspan(2)) {
    if (field == "const") {
      operand.constant = true;
    } else if (is_tagged_list(field, 'v')) {
      for (const std::string_view value : split(field.substr(1), ',')) {
        operand.sample.push_back(parse_integer(value, "sample"));
      }
    } else {
      operand.layout = parse_layout(field, operand.layout);
      if (std::exchange(has_layout, true)) reject("it has two layouts");
    }
  }
  return operand;
}

}  // namespace

Problem parse_problem(std::string_view text, const Registry& registry) {
  if (text.size() > kMaxProblemText) reject("a problem is longer than ", kMaxProblemText, " bytes");
  const std::vector<std::string> words = words_of(text);
  if (words.empty()) reject("the problem is empty");
  Description description(registry.find_operator(words[0]));
  const std::vector<Role>& roles = description.op->roles();
  std::vector<std::string_view> attributes_seen;
  for (const std::string_view word : std::span(words).subspan(1)) {
    const std::size_t equals = word.find('=');
    if (equals == std::string_view::npos) reject("expected name=value, not ", quote(word));
    const std::string_view name = word.substr(0, equals);
    const std::string_view value = word.substr(equals + 1);
    // A role and a flag may share a name, as in indices=true and indices=i64:8x8.
    const bool is_role = std::ranges::count(roles, name, &Role::name) != 0;
    const bool is_attribute =
        std::ranges::count(description.op->attributes(), name, &AttributeSpec::name) != 0;
    if (is_role && (!is_attribute || std::ranges::count(kDTypeNames, split(value, ':')[0]) != 0)) {
      try {
        description.operands.push_back(parse_operand(description.role_named(name), value));
      } catch (const Error& error) {
        reject("operand ", name, ": ", error.what());
      }
    } else {
      description.set_attribute(name, value);
      if (std::ranges::count(attributes_seen, name) != 0) reject(name, " is given twice");
      attributes_seen.push_back(name);
    }
  }
  return Problem(std::move(description));
}

}  // namespace opsel::dnn
