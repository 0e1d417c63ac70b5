// A host that uses the system's C++ library, before opsel is loaded and after.
#include <iostream>
#include <stdexcept>
#include <string>

#include "check_algorithms.h"

int main(int /*argc*/, char** argv) {
  std::cerr << "a stream and its locale: " << 1.5 << '\n';
  check_algorithms(argv + 1);
  try {
    return 1 + std::stoi("no number");
  } catch (const std::invalid_argument& error) {
    std::cerr << "an exception: " << error.what() << '\n';
    return 0;
  }
}
