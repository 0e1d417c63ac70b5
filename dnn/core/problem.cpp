#include "dnn/core/problem.h"

#include <algorithm>
#include <array>
#include <utility>

#include "dnn/core/operator.h"
#include "dnn/core/overlap.h"

namespace opsel::dnn {
namespace {

constexpr std::string_view kMath = "math";
constexpr std::array<std::string_view, 3> kMathNames = {"strict", "tf32", "reduced"};

template <class Item>
int position_of(const std::vector<Item>& items, std::string_view name) {
  const auto found = std::ranges::find(items, name, &Item::name);
  return found == items.end() ? -1 : static_cast<int>(found - items.begin());
}

// The slow way to find a name: in any case, or else with a suggestion from all that could be meant.
std::string_view resolve(const Operator& op, std::string_view name) {
  std::vector<std::string_view> names;
  for (const Role& role : op.roles()) names.push_back(role.name);
  for (const AttributeSpec& spec : op.attributes()) names.push_back(spec.name);
  names.push_back(kMath);
  return names[find_name(name, names, concat(op.name(), " argument"))];
}

}  // namespace

Description::Description(const Operator& op) : op(&op) {
  attributes.reserve(op.attributes().size());
  for (const AttributeSpec& spec : op.attributes()) attributes.push_back(spec.fallback);
}

int Description::role_named(std::string_view name) const {
  int role = position_of(op->roles(), name);
  if (role < 0) role = position_of(op->roles(), resolve(*op, name));
  if (role < 0) reject(quote(name), " is an attribute, not an operand");
  return role;
}

void Description::set_attribute(std::string_view name, std::string_view value) {
  if (position_of(op->attributes(), name) < 0) name = resolve(*op, name);
  if (name == kMath) {
    math = static_cast<MathMode>(find_name(value, kMathNames, "math mode"));
    return;
  }
  const int index = position_of(op->attributes(), name);
  if (index < 0) reject(quote(name), " is an operand, not an attribute");
  attributes[index] = op->attributes()[index].parse(value);
}

int Description::find(int role) const {
  const auto found = std::ranges::find(operands, role, &Operand::role);
  return found == operands.end() ? -1 : static_cast<int>(found - operands.begin());
}

std::span<const Operand> Description::all(int role) const {
  return std::ranges::equal_range(operands, role, {}, &Operand::role);
}

const Role& Description::role_of(int operand) const { return op->roles()[operands[operand].role]; }

bool Description::is_output(int operand) const { return role_of(operand).is(Role::kOutput); }

std::string Description::name_of(int operand) const {
  const Role& role = role_of(operand);
  if (!role.is(Role::kRepeated)) return std::string(role.name);
  return concat(role.name, "[", operand - find(operands[operand].role), "]");
}

Problem::Problem(Description description) : Description(std::move(description)) {
  if (size() > kMaxOperands) reject("more than ", kMaxOperands, " operands");
  if (!std::ranges::is_sorted(operands, {}, &Operand::role)) {
    std::ranges::stable_sort(operands, {}, &Operand::role);
  }
  int inputs = 0;
  for (int i = 0; i < size(); ++i) {
    Operand& operand = operands[i];
    if (!is_output(i)) ++inputs;
    operand.constant = operand.constant && role_of(i).is(Role::kPackable);
    if (!is_output(i) && operand.given != Operand::Given::kLayout) {
      reject("operand ", name_of(i), " needs a shape");
    }
    try {
      operand.layout.normalise();
    } catch (const Error& error) {
      reject("operand ", name_of(i), ": ", error.what());
    }
    if (!operand.sample.empty() && std::ssize(operand.sample) != operand.layout.elements()) {
      reject("operand ", name_of(i), " has ", operand.layout.elements(), " elements, but ",
             operand.sample.size(), " sample values");
    }
  }
  const std::vector<Operand> outputs(operands.begin() + inputs, operands.end());
  operands.resize(inputs);
  check_inputs();
  add_outputs(op->infer(*this), outputs);
}

void Problem::check_inputs() const {
  for (int index = 0; const Role& role : op->roles()) {
    const std::size_t count = all(index++).size();
    if (role.is(Role::kOutput)) continue;
    if (count == 0 && !role.is(Role::kOptional)) reject(op->name(), " needs operand ", role.name);
    if (count > 1 && !role.is(Role::kRepeated)) reject("operand ", role.name, " is given twice");
  }
}

void Problem::add_outputs(std::vector<Operand> inferred, std::span<const Operand> given) {
  for (Operand& output : inferred) {
    output.given = Operand::Given::kNothing;
    output.layout.normalise();
    operands.push_back(output);
    if (given.empty() || given.front().role != output.role) continue;
    const Operand& wanted = given.front();
    given = given.subspan(1);
    Operand& added = operands.back();
    const auto name = [&] { return name_of(size() - 1); };
    if (wanted.layout.dtype != output.layout.dtype) {
      if (!op->allows_output_type(*this, wanted)) {
        reject("operand ", name(), " cannot be ", wanted.layout.dtype, " for these inputs; it is ",
               output.layout.dtype, " by default");
      }
      added.layout.dtype = wanted.layout.dtype;
      added.given = Operand::Given::kType;
    }
    if (wanted.given != Operand::Given::kLayout || wanted.layout == added.layout) continue;
    if (wanted.layout.shape != output.layout.shape) {
      reject("operand ", name(), " must have shape ", output.layout.shape, ", not ",
             wanted.layout.shape);
    }
    if (overlaps_itself(wanted.layout)) {
      reject("operand ", name(), " is an output, but its strides make elements overlap");
    }
    added = wanted;
  }
  if (!given.empty()) {
    reject("operand ", op->roles()[given.front().role].name, " is one output too many");
  }
  // Repeated outputs are matched by position, so the text must give all of them or none.
  const auto is_given = [](const Operand& operand) {
    return operand.given != Operand::Given::kNothing;
  };
  if (const std::span last = all(operands.back().role); std::ranges::any_of(last, is_given)) {
    for (Operand& operand : std::span(operands).last(last.size())) {
      operand.given = std::max(operand.given, Operand::Given::kType);
    }
  }
}

Problem Problem::canonical() const {
  Description simpler = op->canonical(*this);
  for (Operand& operand : simpler.operands) operand.given = Operand::Given::kLayout;
  return Problem(std::move(simpler));
}

std::string Problem::text(bool with_samples) const {
  std::string text(op->name());
  for (int i = 0; i < size(); ++i) {
    const Operand& operand = operands[i];
    if (operand.given == Operand::Given::kNothing) continue;
    text += concat(" ", role_of(i).name, "=");
    if (operand.given == Operand::Given::kType) {
      append(text, operand.layout.dtype);
    } else {
      append(text, operand.layout);
    }
    if (operand.constant) text += ":const";
    if (with_samples && !operand.sample.empty()) text += ":v" + join(operand.sample, ",");
  }
  for (std::size_t i = 0; i < attributes.size(); ++i) {
    const AttributeSpec& spec = op->attributes()[i];
    if (attributes[i] != spec.fallback)
      text += concat(" ", spec.name, "=", spec.format(attributes[i]));
  }
  if (math != MathMode::kStrict) text += concat(" math=", kMathNames[static_cast<int>(math)]);
  return text;
}

bool Problem::is_empty() const {
  for (int i = size() - 1; i >= 0 && is_output(i); --i) {
    if (operands[i].layout.elements() != 0) return false;
  }
  return true;
}

double Problem::bytes() const {
  double bytes = 0;
  for (const Operand& operand : operands) {
    const Layout& layout = operand.layout;
    bytes += static_cast<double>(layout.without_broadcast().elements() * size_of(layout.dtype));
  }
  return bytes;
}

}  // namespace opsel::dnn
