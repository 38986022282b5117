#ifndef JAGFEED_CORE_BASE_WORKER_POOL_H_
#define JAGFEED_CORE_BASE_WORKER_POOL_H_

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <string>

namespace jagfeed {

// Runs tasks in the order they came, so streams that queue one task a message
// share the workers evenly. Threads start when they are needed, and end when
// they have been idle for a second. Thread-safe. Destruction waits for every
// task.
class WorkerPool {
 public:
  explicit WorkerPool(unsigned most_threads) : most_threads_(most_threads) {}
  ~WorkerPool();

  // If the system has no thread to give and the pool has none, the task runs on
  // the calling thread.
  void Run(std::function<void()> task);
  // The same, but the tasks of one lane take at most half of the threads. Tasks
  // that all wait for one lock then leave room for the others.
  void Run(const std::string& lane, std::function<void()> task);

 private:
  struct Lane {
    size_t admitted = 0;  // Tasks that are running, or in tasks_.
    std::deque<std::function<void()>> waiting;
  };

  void Work();
  // Queues a task that the lane has admitted. Its end admits the next.
  void RunAdmitted(const std::string& lane, std::function<void()> task);

  const size_t most_threads_;
  std::mutex mutex_;  // Guards the members below.
  std::condition_variable queued_;
  std::condition_variable ended_;
  std::deque<std::function<void()>> tasks_;
  std::map<std::string, Lane> lanes_;
  size_t threads_ = 0;
  size_t idle_ = 0;
  bool stopping_ = false;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_BASE_WORKER_POOL_H_
