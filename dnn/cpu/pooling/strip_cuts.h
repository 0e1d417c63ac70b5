// How a row of results is cut into strips, with the tables that tell a kernel each one's windows.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "dnn/cpu/pooling/kernels.h"
#include "dnn/cpu/pooling/runs.h"

namespace opsel::dnn::cpu::pooling {

class StripCuts {
 public:
  // A row's pixels are `channels` neighbouring elements. It is done in pieces of about `longest`
  // results, which any threads may take. `stores_whole` is for where masked stores are slow.
  StripCuts(const Pooling& pooling, std::int64_t channels, const Kernels& kernels,
            std::int64_t longest, bool stores_whole);

  struct Counts {
    double strips;
    double vectors;
  };
  // About what a row comes to, without cutting it.
  static Counts estimate(const Runs& row, std::int64_t channels, std::int64_t lanes);

  std::int64_t piece_count() const { return std::ssize(piece_ends_); }
  std::span<const Strip> piece(std::int64_t number) const {
    return {strips_.data() + (number == 0 ? 0 : piece_ends_[number - 1]),
            strips_.data() + piece_ends_[number]};
  }

 private:
  // A strip with tables of its own.
  struct Cut {
    Range results;
    Strip strip;
  };

  std::int64_t results_within(std::int64_t first, std::int64_t length) const;
  Cut cut_at(std::int64_t first) const;
  void fill_tables(const Cut& cut, Table* tables) const;
  void set_number(Table& table, std::int64_t lane, std::int64_t value) const;
  void set_factor(Table& table, std::int64_t lane, double value) const;
  void add_strips(Cut cut, std::int64_t longest, bool stores_whole);
  void end_piece(bool stores_whole);

  Axis axis_;
  Runs runs_;
  bool is_max_;
  bool is_backward_;
  std::int64_t channels_;
  std::int64_t lanes_;
  std::int64_t lane_bytes_;
  std::vector<Table> tables_;
  std::vector<Strip> strips_;
  std::vector<std::int64_t> piece_ends_;
  std::int64_t in_piece_ = 0;  // Results so far.
};

}  // namespace opsel::dnn::cpu::pooling
