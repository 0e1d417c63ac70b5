#pragma once

#include <stdexcept>

namespace opsel::cache {

// Damaged, foreign or newer contents.
class BadCache : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The system refused to read or write.
class IoError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace opsel::cache
