#include "jagfeed/core/base/worker_pool.h"

#include <chrono>
#include <system_error>
#include <thread>
#include <utility>

namespace jagfeed {

WorkerPool::~WorkerPool() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  queued_.notify_all();
  ended_.wait(lock, [this] { return threads_ == 0; });
}

void WorkerPool::Run(std::function<void()> task) {
  std::unique_lock lock(mutex_);
  if (tasks_.size() >= idle_ && threads_ < most_threads_) {
    try {
      std::thread(&WorkerPool::Work, this).detach();
      ++threads_;
      ++idle_;
    } catch (const std::system_error&) {
      if (threads_ == 0) {
        lock.unlock();
        return task();
      }
    }
  }
  tasks_.push_back(std::move(task));
  lock.unlock();
  queued_.notify_one();
}

void WorkerPool::Run(const std::string& lane, std::function<void()> task) {
  {
    const std::lock_guard lock(mutex_);
    Lane& state = lanes_[lane];
    if (2 * state.admitted >= most_threads_)
      return state.waiting.push_back(std::move(task));
    ++state.admitted;
  }
  RunAdmitted(lane, std::move(task));
}

void WorkerPool::RunAdmitted(const std::string& lane,
                             std::function<void()> task) {
  Run([this, lane, task = std::move(task)] {
    task();
    std::unique_lock lock(mutex_);
    Lane& state = lanes_[lane];
    if (state.waiting.empty()) {
      if (--state.admitted == 0) lanes_.erase(lane);
      return;
    }
    std::function<void()> next = std::move(state.waiting.front());
    state.waiting.pop_front();
    lock.unlock();
    RunAdmitted(lane, std::move(next));
  });
}

void WorkerPool::Work() {
  std::unique_lock lock(mutex_);
  while (true) {
    queued_.wait_for(lock, std::chrono::seconds(1),
                     [this] { return stopping_ || !tasks_.empty(); });
    --idle_;
    if (tasks_.empty()) break;
    std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    std::exchange(task, nullptr)();
    lock.lock();
    ++idle_;
  }
  --threads_;
  ended_.notify_all();
}

}  // namespace jagfeed
