#include "dnn/cpu/pooling/strip_cuts.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "dnn/cpu/pooling/costs.h"

namespace opsel::dnn::cpu::pooling {
namespace {

// Fewer are better walked down the rows, one strip after another.
constexpr std::int64_t kFewestRepeats = 8;

// Given how many results fit in one vector and in two. The second costs about half as much again.
bool takes_two(std::int64_t in_one, std::int64_t in_two, std::int64_t left) {
  return in_two > in_one && (in_two == left || 2 * in_two > 3 * in_one);
}

}  // namespace

StripCuts::StripCuts(const Pooling& pooling, std::int64_t channels, const Kernels& kernels,
                     std::int64_t longest, bool stores_whole)
    : axis_(pooling.window.width),
      runs_(axis_, pooling.is_backward),
      is_max_(pooling.is_max),
      is_backward_(pooling.is_backward),
      channels_(channels),
      lanes_(kernels.lanes),
      lane_bytes_(kernels.lane_bytes) {
  std::vector<Cut> cuts;
  for (std::int64_t first = 0; first < runs_.results();) {
    const Cut& cut = cuts.emplace_back(cut_at(first));
    first += cut.results.size() * cut.strip.repeats.count;
  }
  const std::int64_t each = Strip::kTaps + runs_.most_sources();
  tables_.resize(cuts.size() * each);
  for (std::int64_t i = 0; Cut& cut : cuts) {
    fill_tables(cut, &tables_[i * each]);
    cut.strip.tables = &tables_[i++ * each];
    add_strips(cut, longest, stores_whole);
  }
  if (in_piece_ > 0) end_piece(stores_whole);
}

StripCuts::Counts StripCuts::estimate(const Runs& row, std::int64_t channels, std::int64_t lanes) {
  const auto within = [&](std::int64_t length) {
    const std::int64_t most = std::min(lanes / channels, row.results());
    if (row.sources() * channels <= length) return most;
    // Each result after the first needs sources / results more.
    const std::int64_t room = length / channels - row.widest();
    const std::int64_t fitting =
        1 + std::lround(static_cast<double>(room) * steps(row.results()) / steps(row.sources()));
    return room < 0 ? 0 : std::min(most, fitting);
  };
  const std::int64_t in_one = within(lanes);
  const std::int64_t in_two = within(2 * lanes);
  const std::int64_t each = takes_two(in_one, in_two, row.results()) ? in_two : in_one;
  const auto strips = static_cast<double>(ceil_div(row.results(), each));
  const bool ends_in_one = (row.results() - 1) % each < in_one;
  return {strips, each > in_one ? 2 * strips - (ends_in_one ? 1 : 0) : strips};
}

// How many results from `first` on have their sources within `length` elements.
std::int64_t StripCuts::results_within(std::int64_t first, std::int64_t length) const {
  std::int64_t count = 0;
  const std::int64_t most = std::min(lanes_ / channels_, runs_.results() - first);
  for (auto more = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(most)); more > 0;
       more /= 2) {
    if (count + more <= most &&
        runs_.sources_of({first, first + count + more}).size() * channels_ <= length)
      count += more;
  }
  return count;
}

StripCuts::Cut StripCuts::cut_at(std::int64_t first) const {
  const std::int64_t in_one = results_within(first, lanes_);
  const std::int64_t in_two = results_within(first, 2 * lanes_);
  std::int64_t count = takes_two(in_one, in_two, runs_.results() - first) ? in_two : in_one;
  // Vectors move back from the end of the row, so as not to read past it.
  const std::int64_t last = std::max<std::int64_t>(runs_.sources() * channels_ - lanes_, 0);
  const std::int64_t from = std::min(runs_.sources_of({first, first + 1}).begin * channels_, last);
  Strip strip = {.start = {from, first * channels_, from / channels_}};
  if (count > in_one) strip.gap = std::min(lanes_, last - from);

  if (const std::int64_t periods = count / runs_.period();
      periods > 0 && first >= runs_.periodic().begin) {
    const std::int64_t step = periods * runs_.source_step();
    const std::int64_t repeats =
        std::min((runs_.periodic().end - first) / (periods * runs_.period()),
                 (last - from - strip.gap) / (step * channels_) + 1);
    if (repeats >= kFewestRepeats) {
      count = periods * runs_.period();
      strip.repeats = {repeats, {step * channels_, count * channels_, step}};
    }
  }
  strip.stored = count * channels_;
  return {{first, first + count}, strip};
}

void StripCuts::set_number(Table& table, std::int64_t lane, std::int64_t value) const {
  const auto set = [&](auto narrow) {
    std::memcpy(&table.bytes[lane * sizeof(narrow)], &narrow, sizeof(narrow));
  };
  if (lane_bytes_ == 1) return set(static_cast<std::int8_t>(value));
  if (lane_bytes_ == 2) return set(static_cast<std::int16_t>(value));
  lane_bytes_ == 4 ? set(static_cast<std::int32_t>(value)) : set(value);
}

void StripCuts::set_factor(Table& table, std::int64_t lane, double value) const {
  set_number(table, lane,
             lane_bytes_ == sizeof(double)
                 ? std::bit_cast<std::int64_t>(value)
                 : std::bit_cast<std::int32_t>(static_cast<float>(value)));
}

void StripCuts::fill_tables(const Cut& cut, Table* tables) const {
  const Strip& strip = cut.strip;
  for (std::int64_t vector = 0; vector < (strip.gap > 0 ? 2 : 1); ++vector) {
    for (std::int64_t lane = 0; lane < lanes_; ++lane) {
      const std::int64_t element = strip.start.from + vector * strip.gap + lane;
      const std::int64_t pixel = channels_ == 1 ? element : element / channels_;
      if (is_max_) {
        set_number(tables[Strip::kSources + vector], lane, pixel - strip.start.position);
      } else if (is_backward_ && pixel < axis_.output) {
        set_factor(tables[Strip::kSources + vector], lane,
                   1 / static_cast<double>(axis_.taps(pixel).divisor));
      }
    }
  }
  const std::int64_t longest = runs_.most_sources();
  for (std::int64_t at = cut.results.begin; at < cut.results.end; ++at) {
    const Taps taps = runs_.taps(at);
    for (std::int64_t channel = 0; channel < channels_; ++channel) {
      const std::int64_t lane = (at - cut.results.begin) * channels_ + channel;
      if (!is_max_) set_factor(tables[Strip::kDivisors], lane, static_cast<double>(taps.divisor));
      std::int64_t listed = 0;
      std::int64_t source = 0;
      for (std::int64_t i = 0; i < taps.count; ++i) {
        const std::int64_t pixel = taps.first + i * (is_backward_ ? 1 : axis_.dilation);
        if (is_backward_ && !axis_.holds(pixel, at)) continue;
        source = pixel * channels_ + channel - strip.start.from;
        if (source >= lanes_) source += lanes_ - strip.gap;
        set_number(tables[Strip::kTaps + listed++], lane, source);
      }
      while (listed < longest)
        set_number(tables[Strip::kTaps + listed++], lane, is_max_ ? source : -1);
    }
  }
}

// Splits the cut's repeats where pieces end.
void StripCuts::add_strips(Cut cut, std::int64_t longest, bool stores_whole) {
  Strip& strip = cut.strip;
  const std::int64_t results = cut.results.size();
  const std::int64_t most = Tiles::fit(strip.repeats.count, longest / results, kFewestRepeats);
  for (std::int64_t left = strip.repeats.count; left > 0; left -= strip.repeats.count) {
    if (in_piece_ >= longest / 2 && (left > 1 || in_piece_ >= longest)) end_piece(stores_whole);
    strip.repeats.count = std::min(left, most);
    strips_.push_back(strip);
    strip.start = strip.start + strip.repeats.step * strip.repeats.count;
    in_piece_ += results * strip.repeats.count;
  }
}

void StripCuts::end_piece(bool stores_whole) {
  if (stores_whole) {
    // The last repeat must stop at the end of the piece, and need not stop the others.
    if (Strip last = strips_.back(); last.repeats.count > 1 && last.stored < lanes_) {
      last.start = last.start + last.repeats.step * --strips_.back().repeats.count;
      last.repeats = {};
      strips_.push_back(last);
    }
    const auto last_start = [](const Strip& strip) {
      return strip.start.to + strip.repeats.step.to * (strip.repeats.count - 1);
    };
    const std::int64_t end = last_start(strips_.back()) + strips_.back().stored;
    for (Strip& strip : std::span(strips_).subspan(piece_ends_.empty() ? 0 : piece_ends_.back())) {
      if (last_start(strip) + lanes_ <= end) strip.stored = lanes_;
    }
  }
  piece_ends_.push_back(std::ssize(strips_));
  in_piece_ = 0;
}

}  // namespace opsel::dnn::cpu::pooling
