#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "opsel/opsel.hpp"
#include "python/native/array.h"

namespace opsel::python {

using SharedProblem = std::shared_ptr<opsel_problem>;

// The UTF-8 of a str, which lives as long as it does.
const char* text_of(nb::handle text);

// Packed weights, and the array that they stand for.
struct PackedArray {
  Packed packed;
  Array source;  // Without its object, so that the original can be freed.
};

// One call of an operator, gathered from Python values.
class Call {
 public:
  // With `takes_lists`, each operand and the result are lists of arrays.
  Call(const char* op, const nb::dict& inputs, const nb::dict& attributes, bool takes_lists);
  nb::object run(nb::handle out, nb::handle dtype, const char* choice);

 private:
  void add_input(const char* name, nb::handle object);
  SharedProblem infer(std::optional<opsel_dtype> dtype);
  void adopt_outputs(nb::handle out, List<opsel_operand> wanted, bool has_dtype);
  void check_devices() const;
  opsel_description describe();

  const char* op_;
  bool takes_lists_;
  std::vector<Array> arrays_;
  std::vector<Attribute> attributes_;
  std::vector<opsel_operand> lowered_operands_;
  std::vector<opsel_attribute> lowered_attributes_;
};

// Packs `weights` as operand b of a matmul whose a is of `input_dtype`.
PackedArray pack(nb::handle weights, nb::handle input_dtype, const char* choice);

}  // namespace opsel::python
