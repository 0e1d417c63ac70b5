#include "src/recorder.h"

#include <pthread.h>

#include <algorithm>
#include <cstdlib>
#include <set>
#include <utility>

#include "src/staleness.h"

namespace opsel::runtime {
namespace {

// With the values that decide its speed, so that it is tuned on what it really met.
std::string with_samples(dnn::Problem problem, dnn::Data data) {
  constexpr std::int64_t kMostValues = 1 << 15;  // Keeps the line within a workload's limit.
  for (int i = 0; i < problem.size(); ++i) {
    dnn::Operand& operand = problem.operands[i];
    const dnn::Layout& layout = operand.layout;
    operand.sample.clear();
    if (!problem.role_of(i).is(dnn::Role::kSampled) || !problem.op->reads(problem, i) ||
        layout.elements() > kMostValues)
      continue;
    for (std::int64_t at = 0; at < layout.elements(); ++at) {
      operand.sample.push_back(dnn::load_integer(layout.dtype, data[i], layout.offset_of(at)));
    }
  }
  return problem.text(/*with_samples=*/true);
}

}  // namespace

// The recorders of this process, which must hear of its exit and its forks.
class Recorder::Everyone {
 public:
  static void add(Recorder* recorder) {
    const std::scoped_lock lock(get().mutex_);
    get().recorders_.insert(recorder);
  }
  static void remove(Recorder* recorder) {
    const std::scoped_lock lock(get().mutex_);
    get().recorders_.erase(recorder);
  }

 private:
  Everyone() {
    std::atexit(flush);
    pthread_atfork(lock, unlock, start_afresh);
  }
  // Never destroyed, since a static context may outlive any static of ours.
  static Everyone& get() {
    static auto* const everyone = new Everyone;
    return *everyone;
  }

  static void flush() {
    const std::scoped_lock lock(get().mutex_);
    for (Recorder* recorder : get().recorders_) recorder->flush_quietly();
  }
  static void lock() {
    get().mutex_.lock();
    for (Recorder* recorder : get().recorders_) recorder->mutex_.lock();
  }
  static void unlock() {
    for (Recorder* recorder : get().recorders_) recorder->mutex_.unlock();
    get().mutex_.unlock();
  }
  // The calls so far are the parent's to write.
  static void start_afresh() {
    for (Recorder* recorder : get().recorders_) {
      for (const auto& [problem, tally] : recorder->tallies_) tally->calls_ = tally->written_ = 0;
    }
    unlock();
  }

  std::mutex mutex_;
  std::set<Recorder*> recorders_;
};

Recorder::Recorder(const std::string& path, const dnn::Device& device, const Log& log)
    : log_(log), is_data_readable_(kind_of(device) == "cpu"), file_(path) {
  Everyone::add(this);
}

Recorder::~Recorder() {
  Everyone::remove(this);
  flush_quietly();
}

template <class Action>
void Recorder::attempt(Action action) {
  if (trouble_) return;
  try {
    action();
  } catch (const std::exception& error) {
    trouble_ = std::current_exception();
    log_.write(OPSEL_LOG_WARNING, error.what(), "; nothing more is recorded");
  }
}

std::string Recorder::take_line(std::string_view problem, Tally& tally) {
  const std::uint64_t calls = tally.calls_;
  const std::uint64_t unwritten = calls - std::exchange(tally.written_, calls);
  return unwritten == 0 ? "" : WorkloadFile::line(problem, unwritten);
}

void Recorder::write(Tally& tally, const dnn::Problem& problem, dnn::Data data) {
  const std::scoped_lock lock(mutex_);
  attempt([&] {
    file_.append(
        take_line(is_data_readable_ ? with_samples(problem, data) : problem.text(), tally));
  });
}

std::shared_ptr<Recorder::Tally> Recorder::tally_for(const std::string& problem) {
  const std::scoped_lock lock(mutex_);
  if (tallies_.size() >= capacity_) forget_unused();
  std::shared_ptr<Tally>& tally = tallies_[problem];
  if (!tally) tally = std::make_shared<Tally>(*this);
  return tally;
}

// Keeps memory in step with the plans that are alive, however many shapes come and go.
void Recorder::forget_unused() {
  constexpr std::size_t kLeastCapacity = 1024;
  std::string lines;
  std::erase_if(tallies_, [&](const auto& entry) {
    if (entry.second.use_count() > 1) return false;
    lines += take_line(entry.first, *entry.second);
    return true;
  });
  attempt([&] { file_.append(lines); });
  capacity_ = std::max(kLeastCapacity, 2 * tallies_.size());
}

void Recorder::flush() {
  const std::scoped_lock lock(mutex_);
  if (trouble_) std::rethrow_exception(trouble_);
  std::string lines;
  for (const auto& [problem, tally] : tallies_) lines += take_line(problem, *tally);
  file_.append(lines);
  file_.merge_lines();
}

// At exit the host's log sink may be gone.
void Recorder::flush_quietly() noexcept {
  try {
    flush();
  } catch (...) {  // NOLINT(bugprone-empty-catch)
  }
}

}  // namespace opsel::runtime
