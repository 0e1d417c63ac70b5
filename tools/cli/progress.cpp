#include "tools/cli/progress.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <indicators/progress_bar.hpp>
#include <iostream>
#include <string>

namespace opsel::cli {

Progress::Progress(std::size_t done, std::size_t total, std::string_view activity) {
  winsize terminal{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &terminal) != 0) return;
  // A line that wraps could not be erased.
  constexpr int kBarWidth = 20;
  constexpr int kUsualColumns = 80;
  const int room = (terminal.ws_col > 0 ? terminal.ws_col : kUsualColumns) - kBarWidth - 5;
  std::string label = fmt::format("{}/{} {}", done + 1, total, activity);
  label.resize(static_cast<std::size_t>(std::max(room, 0)), ' ');

  namespace option = indicators::option;
  indicators::ProgressBar(option::BarWidth{kBarWidth}, option::MaxProgress{total},
                          option::PostfixText{label}, option::Stream{std::cerr})
      .set_progress(done);
}

void Progress::erase() {
  if (isatty(STDERR_FILENO) != 0) std::cerr << "\r\033[K";
}

}  // namespace opsel::cli
