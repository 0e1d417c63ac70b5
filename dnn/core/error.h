#pragma once

#include <stdexcept>
#include <string>

#include "dnn/core/text.h"
#include "opsel/opsel.h"

namespace opsel::dnn {

// Every expected failure. The C ABI turns it into a status and a message.
class Error : public std::runtime_error {
 public:
  Error(opsel_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  opsel_status status() const { return status_; }

 private:
  opsel_status status_;
};

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(opsel_status status, const Parts&... parts) {
  throw Error(status, concat(parts...));
}

// Refuses the caller's input.
template <class... Parts>
[[noreturn]] void reject(const Parts&... parts) {
  fail(OPSEL_INVALID_ARGUMENT, parts...);
}

}  // namespace opsel::dnn
