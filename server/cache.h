#ifndef JAGFEED_SERVER_CACHE_H_
#define JAGFEED_SERVER_CACHE_H_

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <typeindex>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "jagfeed/core/base/caller.h"
#include "jagfeed/core/base/hash.h"
#include "jagfeed/core/base/memory_budget.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/tensor/buffer.h"

namespace jagfeed::server {

// Whether Cache::GetOrMake turned the caller away. Pass such a status up as it
// is.
bool IsPending(const absl::Status& status);

// Keeps views, plans and uploaded lists, which were costly to make and can be
// made again. Thread-safe.
//
// It keeps up to kMostEntries, in whatever room Buffer's budget has, and evicts
// entries when an allocation needs their memory. It evicts only those that are
// not in use, and follows GreedyDual (Young, 1994): an entry is worth the time
// that it took to make, and loses worth as others are evicted, until it is used
// again. So many quick views do not push out one slow plan.
//
// No thread ever waits here. A caller that asks for what another is making is
// turned away, and woken later to ask again. A thousand ranks can thus wait for
// one plan on no threads at all.
class Cache final : public MemoryBudget::Reclaimer {
 public:
  static constexpr size_t kMostEntries = 1024;
  // While this many callers are making values, others that would start to are
  // turned away too, so that some threads stay free for what is cached.
  static constexpr int kMostMaking = 12;

  struct Key {
    Digest digest;
    // The ids of the stores that the value reads. They are part of the key,
    // because two folders with the same rows are still two sets of files, of
    // which one may be damaged, on a GPU, or dropped.
    std::vector<std::string> stores = {};
    // Of the entries of one series, such as a loader's epochs, only a few are
    // kept.
    std::optional<Digest> series = {};
    // Only a client can supply the value again. So it is evicted last for a
    // while after each use, and one client's failure to supply it is not
    // remembered.
    bool uploaded = false;
  };

  Cache() { Buffer::Budget().AddReclaimer(*this); }
  ~Cache() { Buffer::Budget().RemoveReclaimer(*this); }

  // Returns the cached value, or else calls `make`, which may ask for other
  // keys. T::memory() lists the buffers that a T holds. A failure that would
  // only happen again is cached too. `make` runs under a Caller that is gone
  // only once the current caller and all who were turned away are.
  template <typename T>
  absl::StatusOr<std::shared_ptr<const T>> GetOrMake(
      const Key& key, absl::FunctionRef<absl::StatusOr<T>()> make) {
    JAGFEED_ASSIGN_OR_RETURN(
        const auto value,
        GetOrMake(typeid(T), key, [&]() -> absl::StatusOr<Made> {
          JAGFEED_ASSIGN_OR_RETURN(T made, make());
          int64_t bytes = 0;
          for (const Buffer& buffer : made.memory())
            bytes += Buffer::Footprint(buffer.size());
          return Made{std::make_shared<T>(std::move(made)), bytes};
        }));
    return std::static_pointer_cast<const T>(value);
  }

  // Entries that read a store are kept only between these two calls, so that
  // its files are freed once it is dropped.
  void AddStore(const std::string& id);
  void RemoveStore(const std::string& id);

  bool ReleaseSome(int64_t shortfall) override;

 private:
  using Clock = std::chrono::steady_clock;
  using Value = absl::StatusOr<std::shared_ptr<const void>>;
  class Making;

  struct Made {
    std::shared_ptr<const void> value;
    int64_t bytes = 0;
  };
  struct Entry {
    Key key;
    std::shared_ptr<Making> making;  // Null once the members below are set.
    Value value = nullptr;
    int64_t bytes = 0;
    Clock::duration cost = {};
    Clock::duration worth = {};
    Clock::time_point last_used = {};
  };
  static bool IsIdle(const Entry& entry);
  using Entries = std::map<std::pair<std::type_index, Digest>, Entry>;
  // Entries that have been removed, to be destroyed after mutex_ is released.
  using Evicted = std::vector<Entries::node_type>;

  Value GetOrMake(std::type_index type, const Key& key,
                  absl::FunctionRef<absl::StatusOr<Made>()> make);

  // These need mutex_.
  void Touch(Entry& entry) const;
  void TrimSeries(Digest series, Evicted& evicted);
  // Evicts the idle entry of least worth, and returns false if there is none.
  bool EvictOne(bool must_hold_memory, Evicted& evicted);

  std::mutex mutex_;  // Guards the members below. Never held while allocating a
                      // Buffer.
  Entries entries_;
  std::set<std::string> stores_;
  int makers_ = 0;
  std::vector<std::shared_ptr<Caller>> would_be_makers_;
  Clock::duration evicted_worth_ = {};  // The most that an evicted entry had.
};

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_CACHE_H_
