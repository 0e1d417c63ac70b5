#include "check_algorithms.h"

int main(int argc, char** argv) {
  (void)argc;
  check_algorithms(argv + 1);
  return 0;
}
