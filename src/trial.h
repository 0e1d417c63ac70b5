#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "dnn/core/verify.h"
#include "src/executable.h"

namespace opsel::runtime {

// Private operands for one canonical problem, with its real strides and random values, on which
// candidates are checked and timed. On an accelerator they are made and judged in host copies.
class Trial {
 public:
  struct Setting {
    double checked_operations;    // How much of the reference's work the check covers.
    std::int64_t cold_bytes = 0;  // Calls rotate through copies of the weights that total this.
  };
  struct Outcome {
    std::string failure;  // What is wrong with the result, or nothing.
    double seconds;
  };

  // Refuses a problem that is too large for the machine before it allocates anything.
  Trial(const Context& context, const dnn::Problem& problem, const Setting& setting);

  // Runs it once. Fails as out of memory if there is no room for its workspace or weights.
  Outcome check(const Executable& candidate);
  // The mean of this many calls in a row.
  double seconds_per_call(const Executable& candidate, std::int64_t calls);

 private:
  // The arguments of one call, with weights of its own.
  struct Arguments {
    std::vector<opsel_argument> list;
    std::vector<std::unique_ptr<opsel_packed>> packed;
  };

  void claim(double bytes);
  std::vector<void*> make_operands(const std::vector<void*>& shared);
  std::vector<void*> upload_operands();
  void poison(void* memory, std::int64_t bytes) const;
  const std::vector<Arguments>& arguments_for(const Executable& candidate);
  std::string find_fault() const;

  const Context& context_;
  const dnn::Problem& problem_;
  const dnn::Accelerator* accelerator_;
  void* stream_;
  double room_;  // The bytes that it may still take.
  std::vector<dnn::Buffer> buffers_;
  std::vector<void*> data_;  // In host memory.
  dnn::Expectation expectation_;
  std::int64_t copies_ = 1;
  std::vector<std::vector<void*>> rotation_;                 // In the device's memory.
  std::map<std::string, std::vector<Arguments>> arguments_;  // By packed format.
  std::size_t turn_ = 0;
  dnn::Buffer workspace_;
  std::int64_t workspace_bytes_ = 0;
};

}  // namespace opsel::runtime
