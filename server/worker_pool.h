#ifndef JAGFEED_SERVER_WORKER_POOL_H_
#define JAGFEED_SERVER_WORKER_POOL_H_

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <stop_token>
#include <thread>
#include <vector>

namespace jagfeed::server {

// Runs tasks in the order they came, so streams that queue one task a message
// share the workers evenly. Thread-safe. Destruction waits for every task.
class WorkerPool {
 public:
  explicit WorkerPool(unsigned threads);

  void Run(std::function<void()> task);

 private:
  void Work(const std::stop_token& stop);

  std::mutex mutex_;  // Guards tasks_.
  std::condition_variable_any queued_;
  std::deque<std::function<void()>> tasks_;
  std::vector<std::jthread> threads_;  // Last, so that they stop first.
};

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_WORKER_POOL_H_
