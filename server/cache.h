#ifndef JAGFEED_SERVER_CACHE_H_
#define JAGFEED_SERVER_CACHE_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <typeindex>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "jagfeed/core/base/hash.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/tensor/buffer.h"

namespace jagfeed::server {

// Keeps what was costly to make, and could be made again, until it has gone
// unused the longest. Thread-safe.
class Cache {
 public:
  // The latest entry stays even if it alone has more than `capacity` bytes.
  explicit Cache(int64_t capacity) : capacity_(capacity) {}

  // If several ask for a key at once, as ranks do, one makes it and the rest
  // wait. `make` may ask for other keys. T::memory() lists the buffers that a T
  // holds, and `instances` the datasets that it refers to. Of the entries of
  // one `series`, such as a loader's epochs, only the latest few are kept.
  template <typename T>
  absl::StatusOr<std::shared_ptr<const T>> GetOrMake(
      Digest key, const std::vector<std::string>& instances,
      absl::FunctionRef<absl::StatusOr<T>()> make,
      std::optional<Digest> series = {}) {
    const std::shared_ptr<Entry> entry = Touch({typeid(T), key}, instances);
    const std::lock_guard lock(entry->making);
    if (entry->value == nullptr) {
      JAGFEED_ASSIGN_OR_RETURN(T made, make());
      Account(*entry, made.memory(), series);
      entry->value = std::make_shared<T>(std::move(made));
    }
    return std::static_pointer_cast<const T>(entry->value);
  }

  // Lets go of all that refers to a dataset, so that its files are freed.
  void Forget(const std::string& instance);
  // For one that has come back, as a copy may.
  void Welcome(const std::string& instance);

 private:
  using Key = std::pair<std::type_index, Digest>;
  struct Entry {
    Entry(Key key, std::vector<std::string> instances)
        : key(std::move(key)), instances(std::move(instances)) {}

    const Key key;
    const std::vector<std::string> instances;
    // These two are guarded by the cache's mutex_.
    std::vector<Buffer> memory;
    std::optional<Digest> series;

    std::mutex making;  // Guards `value`. Taken before mutex_.
    std::shared_ptr<const void> value;
  };
  using Entries = std::list<std::shared_ptr<Entry>>;

  std::shared_ptr<Entry> Touch(const Key& key,
                               const std::vector<std::string>& instances);
  void Account(Entry& entry, const std::vector<Buffer>& memory,
               std::optional<Digest> series);
  // Needs mutex_. The entry moves to `gone`, to be destroyed after unlocking.
  void Remove(Entries::iterator entry, Entries& gone);

  const int64_t capacity_;
  std::mutex mutex_;  // Guards the members below.
  Entries entries_;   // The latest first.
  std::map<Key, Entries::iterator> index_;
  // A buffer that several entries share counts once.
  std::map<const std::byte*, int> holders_;
  int64_t bytes_ = 0;
  // The latest to be forgotten. A call that found one just before may still
  // ask.
  std::deque<std::string> forgotten_;
};

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_CACHE_H_
