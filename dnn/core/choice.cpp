#include "dnn/core/choice.h"

#include <algorithm>

#include "dnn/core/error.h"

namespace opsel::dnn {
namespace {

constexpr int kMaxDepth = 8;

class ChoiceParser {
 public:
  explicit ChoiceParser(std::string_view text) : whole_(text), plain_(lowercase(text)) {
    std::erase_if(plain_, [](char letter) { return letter == ' ' || letter == '\t'; });
    rest_ = plain_;
  }

  Choice parse_all() {
    Choice choice = parse(0);
    if (!rest_.empty()) refuse();
    return choice;
  }

 private:
  Choice parse(int depth) {
    Choice choice{take_until("[](),")};
    if (choice.algorithm.empty() || depth > kMaxDepth) refuse();
    if (skip('[')) {
      choice.config = take_until("]");
      if (!skip(']')) refuse();
    }
    if (skip('(')) {
      choice.children.push_back(parse(depth + 1));
      while (skip(',')) choice.children.push_back(parse(depth + 1));
      if (!skip(')')) refuse();
    }
    return choice;
  }
  std::string take_until(std::string_view stops) {
    const std::string_view taken = rest_.substr(0, rest_.find_first_of(stops));
    rest_.remove_prefix(taken.size());
    return std::string(taken);
  }
  bool skip(char mark) {
    if (!rest_.starts_with(mark)) return false;
    rest_.remove_prefix(1);
    return true;
  }
  [[noreturn]] void refuse() const {
    reject("the choice ", quote(whole_), " is not of the form name[configuration](child)");
  }

  std::string_view whole_;
  std::string plain_;
  std::string_view rest_;
};

}  // namespace

Choice Choice::parse(std::string_view text) { return ChoiceParser(text).parse_all(); }

std::string Choice::text() const {
  std::string text = config.empty() ? algorithm : concat(algorithm, "[", config, "]");
  for (const Choice& child : children)
    text += (&child == children.data() ? "(" : ",") + child.text();
  return children.empty() ? text : text + ")";
}

bool Choice::matches(const Choice& pin) const {
  return algorithm == pin.algorithm && (pin.config.empty() || config == pin.config) &&
         (pin.children.empty() || std::ranges::equal(children, pin.children, &Choice::matches));
}

Choice Choice::without_configs() const {
  Choice names{algorithm};
  for (const Choice& child : children) names.children.push_back(child.without_configs());
  return names;
}

}  // namespace opsel::dnn
