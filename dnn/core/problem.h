#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dnn/core/attribute.h"
#include "dnn/core/layout.h"

namespace opsel::dnn {

class Operator;
struct Role;

// How much precision the caller lets a matrix unit drop.
enum class MathMode : std::uint8_t { kStrict, kTf32, kReduced };

struct Operand {
  // How much of an output's layout is the caller's and not inferred.
  enum class Given : std::uint8_t { kNothing, kType, kLayout };

  int role = 0;
  Layout layout;
  bool constant = false;
  Given given = Given::kLayout;
  // Typical values of run-time data, such as offsets, to tune with. No part of the key.
  std::vector<std::int64_t> sample = {};
};

// An operator with operands and attributes, not yet checked.
struct Description {
  explicit Description(const Operator& op);

  // Both name things as the caller does, and refuse unknown names.
  int role_named(std::string_view name) const;
  void set_attribute(std::string_view name, std::string_view value);

  // The index of the first operand in this role, or -1.
  int find(int role) const;
  // Needs the operands in order, as they are in a Problem and in Operator::infer.
  std::span<const Operand> all(int role) const;
  const Layout& layout(int role) const { return operands[find(role)].layout; }
  Layout& layout(int role) { return operands[find(role)].layout; }
  const Role& role_of(int operand) const;
  bool is_output(int operand) const;
  // "b", or "b[2]" in a repeated role.
  std::string name_of(int operand) const;
  int size() const { return static_cast<int>(operands.size()); }

  bool has(int attribute) const { return attributes[attribute].index() != 0; }
  bool flag(int attribute) const { return integer(attribute) != 0; }
  std::int64_t integer(int attribute) const {
    return std::get<std::int64_t>(attributes[attribute]);
  }
  double real(int attribute) const { return std::get<double>(attributes[attribute]); }
  const Dims& integers(int attribute) const { return std::get<Dims>(attributes[attribute]); }

  const Operator* op;
  std::vector<Operand> operands;
  std::vector<AttributeValue> attributes;  // One for each of the operator's.
  MathMode math = MathMode::kStrict;
};

// A valid, normalised description: operands in the order of their roles, outputs included.
// It holds no data pointers. Only ever handled as const.
class Problem : public Description {
 public:
  static constexpr int kMaxOperands = 1 << 16;

  explicit Problem(Description description);

  // The form that is planned and cached.
  Problem canonical() const;
  // Parses back to an equal problem. Without samples, it is the key of a canonical problem.
  std::string text(bool with_samples = false) const;
  // No output has an element.
  bool is_empty() const;
  // Each operand's elements, moved once.
  double bytes() const;

 private:
  void check_inputs() const;
  void add_outputs(std::vector<Operand> inferred, std::span<const Operand> given);
};

}  // namespace opsel::dnn
