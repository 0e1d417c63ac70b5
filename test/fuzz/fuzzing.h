#pragma once

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "opsel/opsel.h"

namespace opsel::test {

inline void insist(bool holds, const char* property, std::string_view subject) {
  if (holds) return;
  std::fprintf(stderr, "%s: %.*s\n", property, static_cast<int>(subject.size()), subject.data());
  std::abort();
}

inline opsel_context_options fuzzing_options() {
  opsel_context_options options{};
  options.threads = 4;
  options.cache = options.base_cache = options.record = "";
  options.log_level = OPSEL_LOG_OFF;
  return options;
}

}  // namespace opsel::test
