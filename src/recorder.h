#pragma once

#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "dnn/core/device.h"
#include "src/log.h"
#include "src/workload_file.h"

namespace opsel::runtime {

// Writes the problems that run, with their counts, to a workload file. A problem is written before
// its first call and again whenever its count doubles, so a crash loses no problem and less than
// half of any count. The rest is written on destruction or at exit.
class Recorder {
 public:
  // The calls of one problem, shared by its plans.
  class Tally {
   public:
    explicit Tally(Recorder& recorder) : recorder_(recorder) {}

    // For a call whose data has been checked.
    void count(const dnn::Problem& problem, dnn::Data data) {
      const std::uint64_t calls = calls_.fetch_add(1, std::memory_order_relaxed) + 1;
      if (std::has_single_bit(calls)) recorder_.write(*this, problem, data);
    }

   private:
    friend class Recorder;
    Recorder& recorder_;

    std::atomic<std::uint64_t> calls_ = 0;
    std::uint64_t written_ = 0;
  };

  // `log` must outlive it, and it must outlive its tallies' use.
  Recorder(const std::string& path, const dnn::Device& device, const Log& log);
  Recorder(const Recorder&) = delete;
  ~Recorder();

  std::shared_ptr<Tally> tally_for(const std::string& problem);
  // Leaves one line for each problem, with its exact count. Throws if anything was not recorded.
  void flush();

 private:
  class Everyone;

  // Trouble with the file ends the recording, but never fails the call that met it.
  void write(Tally& tally, const dnn::Problem& problem, dnn::Data data);
  template <class Action>
  void attempt(Action action);
  static std::string take_line(std::string_view problem, Tally& tally);
  void forget_unused();
  void flush_quietly() noexcept;

  const Log& log_;
  bool is_data_readable_;  // It is not on another device.
  std::mutex mutex_;
  WorkloadFile file_;
  std::unordered_map<std::string, std::shared_ptr<Tally>> tallies_;
  std::size_t capacity_ = 0;
  std::exception_ptr trouble_;
};

}  // namespace opsel::runtime
