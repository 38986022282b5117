#ifndef JAGFEED_CORE_BASE_PERIODIC_H_
#define JAGFEED_CORE_BASE_PERIODIC_H_

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <stop_token>
#include <thread>
#include <utility>

namespace jagfeed {

// Starts a thread that calls task(stop token) a second after it starts, and
// then a second after each call ends. Destroying the result stops and joins it.
std::jthread EverySecond(auto task) {
  return std::jthread(
      [task = std::move(task)](const std::stop_token& stop) mutable {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any never;
        while (!never.wait_for(lock, stop, std::chrono::seconds(1),
                               [&] { return stop.stop_requested(); })) {
          task(stop);
        }
      });
}

}  // namespace jagfeed

#endif  // JAGFEED_CORE_BASE_PERIODIC_H_
