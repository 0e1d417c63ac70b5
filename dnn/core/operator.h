#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "dnn/core/attribute.h"
#include "dnn/core/problem.h"
#include "dnn/core/random.h"
#include "dnn/core/scalar.h"

namespace opsel::dnn {

class Executor;
struct Machine;

// A pointer for each operand of a problem, in its order.
using Data = std::span<void* const>;

struct Role {
  enum Flag : std::uint8_t {
    kOutput = 1,
    kOptional = 2,
    kRepeated = 4,
    kPackable = 8,  // May be constant. The mark means nothing on other roles, and is dropped.
    kInPlace = 16,  // An input that may be the output itself, element for element.
    kSampled = 32,  // Integers that decide the speed, such as offsets. A recording keeps some.
  };

  std::string_view name;
  unsigned flags = 0;

  bool is(Flag flag) const { return (flags & flag) != 0; }
};

// Receives the reference's results, to store them or to compare them.
class ReferenceSink {
 public:
  // `slack` bounds the absolute error of a right algorithm before its one final rounding.
  virtual void put(int operand, std::int64_t offset, const Scalar& exact, double slack) = 0;

 protected:
  ~ReferenceSink() = default;
};

// What an operator means, in a form that generic code can drive. It knows no device.
class Operator {
 public:
  struct Schema {
    std::string_view name;
    std::vector<Role> roles;  // Inputs first.
    std::vector<AttributeSpec> attributes = {};
  };

  explicit Operator(Schema schema) : schema_(std::move(schema)) {}
  Operator(const Operator&) = delete;
  Operator& operator=(const Operator&) = delete;
  virtual ~Operator() = default;

  std::string_view name() const { return schema_.name; }
  const std::vector<Role>& roles() const { return schema_.roles; }
  const std::vector<AttributeSpec>& attributes() const { return schema_.attributes; }

  // Validates a description that holds inputs alone, may put its attributes in a standard form,
  // and returns the outputs that it has by default.
  virtual std::vector<Operand> infer(Description& inputs) const = 0;
  // Whether the caller may ask for this output type instead of the inferred one.
  virtual bool allows_output_type(const Description& /*inputs*/, const Operand& /*output*/) const {
    return false;
  }
  // The same work on the same pointers in the few forms that algorithms and the cache see.
  virtual Description canonical(const Problem& problem) const { return problem; }

  virtual double operations(const Problem& problem) const = 0;

  // An input that is not read may be null.
  virtual bool reads(const Problem& /*problem*/, int /*operand*/) const { return true; }
  // Whether a row-major copy of this operand may pay. By default: it has no stride of 1.
  virtual bool is_awkward(const Problem& problem, int operand) const;
  // Refuses bad run-time data, such as offsets, before anything is written. Host memory only.
  virtual void check_data(const Problem& /*problem*/, Data /*data*/, const Machine& /*machine*/,
                          Executor& /*executor*/) const {}

  // Random values for an input. By default reals lie in [-1, 1], and integers span 8 bits.
  virtual void fill(const Problem& problem, int operand, void* data, Random& random) const;

  // The f64 reference comes in independent units, such as an element or a row, so that a large
  // result can be checked by sample. Together they give each output element once.
  virtual std::int64_t reference_units(const Problem& problem) const = 0;
  virtual void reference(const Problem& problem, Data data, std::int64_t unit,
                         ReferenceSink& sink) const = 0;

 private:
  Schema schema_;
};

}  // namespace opsel::dnn
