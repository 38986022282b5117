#ifndef JAGFEED_CORE_BASE_WORKER_POOL_H_
#define JAGFEED_CORE_BASE_WORKER_POOL_H_

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>

namespace jagfeed {

// Runs tasks in the order they came, so streams that queue one task a message
// share the workers evenly. Threads start when they are needed, and end when
// they have been idle for a second. Thread-safe. Destruction waits for every
// task.
class WorkerPool {
 public:
  explicit WorkerPool(unsigned most_threads) : most_threads_(most_threads) {}
  ~WorkerPool();

  void Run(std::function<void()> task);

 private:
  void Work();

  const size_t most_threads_;
  std::mutex mutex_;  // Guards the members below.
  std::condition_variable queued_;
  std::condition_variable ended_;
  std::deque<std::function<void()>> tasks_;
  size_t threads_ = 0;
  size_t idle_ = 0;
  bool stopping_ = false;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_BASE_WORKER_POOL_H_
