#include "src/thread_pool.h"

#include <hwy/cache_control.h>
#include <pthread.h>
#include <sched.h>

#include <array>
#include <cfenv>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace opsel::runtime {
namespace {

// Long enough to bridge the host's own work between two operators.
constexpr std::chrono::microseconds kSpinTime(300);
constexpr int kSpinsPerYield = 512;

// Threads do not survive a fork, so a crew belongs to the process generation that started it.
std::atomic<int> generation = 0;

// Takes one cache line, so that a worker learns all about a job from one miss.
struct alignas(64) Job {
  // Claims one task, runs it and returns true, or finds none left.
  bool work(bool is_worker) {
    int left = unclaimed.load();
    while (left > 0 && !unclaimed.compare_exchange_weak(left, left - 1)) {
    }
    if (left <= 0) return false;
    // The caller's rounding and flush-to-zero settings, or scheduling would change the bits.
    if (is_worker) fesetmode(&float_mode);
    task(closure, count - left);
    finished.fetch_add(1, std::memory_order_release);
    return true;
  }

  std::atomic<int> unclaimed = 0;
  int count = 0;
  opsel_task task = nullptr;
  void* closure = nullptr;
  femode_t float_mode{};
  alignas(64) std::atomic<int> finished = 0;
  alignas(64) std::atomic<bool> is_taken = false;
};

// Yields now and then, in case the thread that it waits for needs this core.
void relax(int spins) {
  if (spins % kSpinsPerYield == 0) {
    std::this_thread::yield();
  } else {
    hwy::Pause();
  }
}

}  // namespace

class ThreadPool::Crew {
 public:
  Crew() = default;
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew() {
    is_stopping_ = true;
    wake();
    for (std::thread& worker : workers_) worker.join();
  }

  void start(int workers) {
    // Workers inherit a full mask, so that the host's signals go to the host's threads.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGPROF}) sigdelset(&all, fault);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    try {
      for (int i = 0; i < workers; ++i) {
        move_off(workers_.emplace_back([this] { serve(); }).native_handle(), sched_getcpu());
      }
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer workers will do.
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  bool is_current() const { return generation_ == generation.load(std::memory_order_relaxed); }

  void run(int count, opsel_task task, void* closure) {
    Job* const job = take_job();
    if (job == nullptr) return dnn::SerialExecutor().run(count, task, closure);
    femode_t float_mode;
    fegetmode(&float_mode);
    job->finished.store(0, std::memory_order_relaxed);
    job->count = count;
    job->task = task;
    job->closure = closure;
    job->float_mode = float_mode;
    // The caller keeps task 0, so that repeated calls find their data in the same core's cache.
    job->unclaimed = count - 1;
    if (sleepers_ > 0) wake();
    task(closure, 0);
    for (int spins = 1; job->finished.load(std::memory_order_acquire) < count - 1; ++spins) {
      if (!job->work(/*is_worker=*/false)) relax(spins);
    }
    job->is_taken.store(false, std::memory_order_release);
  }

 private:
  // Null when there are so many callers that the cores are busy anyway.
  Job* take_job() {
    for (Job& job : jobs_) {
      if (!job.is_taken.exchange(true, std::memory_order_acquire)) return &job;
    }
    return nullptr;
  }

  bool work() {
    bool worked = false;
    for (Job& job : jobs_) worked |= job.work(/*is_worker=*/true);
    return worked;
  }

  bool spin_for_work() {
    std::chrono::steady_clock::time_point deadline;
    for (int spins = 1; !work(); ++spins) {
      if (spins % kSpinsPerYield == 0) {
        const auto now = std::chrono::steady_clock::now();
        if (spins == kSpinsPerYield) deadline = now + kSpinTime;
        if (now > deadline || is_stopping_) return false;
      }
      relax(spins);
    }
    return true;
  }

  void serve() {
    pthread_setname_np(pthread_self(), "opsel");
    while (!is_stopping_) {
      if (spin_for_work()) continue;
      // Either a caller sees the sleeper, or the sleeper's last look sees the caller's job.
      const std::uint32_t seen = alarm_;
      ++sleepers_;
      if (!work() && !is_stopping_) alarm_.wait(seen);
      --sleepers_;
      if (const int core = sched_getcpu(); core == wakers_core_) move_off(pthread_self(), core);
    }
  }

  // Linux may start or wake a thread on its waker's core, and leave both there for tens of
  // milliseconds while another core idles. This moves it once, and leaves its affinity as it was.
  void move_off(pthread_t thread, int core) {
    const std::scoped_lock lock(affinity_mutex_);
    cpu_set_t allowed;
    if (pthread_getaffinity_np(thread, sizeof allowed, &allowed) != 0) return;
    cpu_set_t others = allowed;
    CPU_CLR(core, &others);
    if (pthread_setaffinity_np(thread, sizeof others, &others) != 0) return;
    pthread_setaffinity_np(thread, sizeof allowed, &allowed);
  }

  void wake() {
    wakers_core_ = sched_getcpu();
    ++alarm_;
    alarm_.notify_all();
  }

  std::array<Job, 8> jobs_;
  std::atomic<int> sleepers_ = 0;
  std::atomic<std::uint32_t> alarm_ = 0;
  std::atomic<int> wakers_core_ = -1;
  std::atomic<bool> is_stopping_ = false;
  std::mutex affinity_mutex_;
  int generation_ = generation;
  std::vector<std::thread> workers_;
};

ThreadPool::~ThreadPool() {
  if (const Crew* crew = crew_; crew != nullptr && crew->is_current()) delete crew;
}

ThreadPool::Crew& ThreadPool::crew() {
  Crew* crew = crew_.load(std::memory_order_acquire);
  if (crew != nullptr && crew->is_current()) return *crew;
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { ++generation; });
  // A crew from before a fork is abandoned: its threads cannot be joined.
  auto fresh = std::make_unique<Crew>();
  if (!crew_.compare_exchange_strong(crew, fresh.get())) return *crew;
  fresh->start(threads_ - 1);
  return *fresh.release();
}

void ThreadPool::run(int count, opsel_task task, void* closure) {
  if (count <= 1 || threads_ == 1) return dnn::SerialExecutor().run(count, task, closure);
  crew().run(count, task, closure);
}

}  // namespace opsel::runtime
