#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "src/context.h"
#include "src/planned.h"
#include "src/policy.h"

// A packed copy of constant weights. It is recognised by its tag, never by an address.
struct opsel_packed {
  opsel::dnn::Buffer buffer;
  std::int64_t bytes = 0;
  std::string format;
  std::string weights;    // The type and shape that it was made from.
  std::uint64_t tag = 0;  // A hash of both.
};

namespace opsel::runtime {

// A plan behind the checks that a caller's pointers need. Immutable, so threads share it.
class Executable {
 public:
  // `planned` is for problem.canonical(). `context` must outlive it.
  Executable(const Context& context, const dnn::Problem& problem, const dnn::Problem& canonical,
             Planned planned);

  const dnn::Problem& problem() const { return problem_; }
  const Planned& planned() const { return planned_; }
  std::int64_t workspace() const { return padded_workspace(planned_.workspace); }

  // Counts its calls in the context's recorded workload, if there is one. Call it before sharing.
  void record_calls();

  opsel_packed pack(std::size_t operand, const void* data, void* stream) const;
  void execute(std::span<const opsel_argument> arguments, void* workspace,
               std::size_t workspace_bytes, void* stream) const;

 private:
  // What is checked of one operand on every call.
  struct Rule {
    dnn::Extent extent;  // Empty if the caller's memory is not touched.
    std::uintptr_t misalignment = 0;
    std::uint64_t tag = 0;  // 0 unless it must be packed.
    std::int64_t origin = 0;
  };
  struct Span {
    std::uintptr_t begin;
    std::uintptr_t end;
    int operand;
  };

  opsel_packed label(int operand) const;
  [[noreturn]] void refuse(int operand, const opsel_argument& argument) const;
  void check_overlaps(std::span<Span> spans, dnn::Data data) const;
  std::ptrdiff_t count_column_slices(std::span<const Span> spans) const;
  void check_pair(int a, int b, dnn::Data data) const;

  const Context& context_;
  dnn::Problem problem_;
  Planned planned_;
  std::vector<Rule> rules_;
  std::vector<std::optional<dnn::Packing>> packings_;
  int first_output_ = 0;
  bool is_empty_;
  bool is_data_on_host_;
  std::shared_ptr<Recorder::Tally> tally_;  // Null unless its calls are recorded.
};

// Chooses a plan for a problem as the caller gave it.
Executable make_executable(Context& context, const dnn::Problem& problem, const Policy& policy);

}  // namespace opsel::runtime
