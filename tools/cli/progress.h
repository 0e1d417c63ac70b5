#pragma once

#include <cstddef>
#include <string_view>

namespace opsel::cli {

// A bar on standard error while this lives, if that is a terminal.
class Progress {
 public:
  Progress(std::size_t done, std::size_t total, std::string_view activity);
  Progress(const Progress&) = delete;
  ~Progress() { erase(); }

  // Makes way for a message.
  static void erase();
};

}  // namespace opsel::cli
