#include "jagfeed/server/cache.h"

#include <algorithm>
#include <iterator>

namespace jagfeed::server {
namespace {

constexpr size_t kMostEntries = 1024;
// The last epoch, for a rank that lags, this one, the rest of it after a
// resume, and the next.
constexpr size_t kMostInSeries = 4;
constexpr size_t kMostForgotten = 64;

}  // namespace

void Cache::Forget(const std::string& instance) {
  Entries gone;
  const std::lock_guard lock(mutex_);
  forgotten_.push_back(instance);
  if (forgotten_.size() > kMostForgotten) forgotten_.pop_front();
  for (auto it = entries_.begin(); it != entries_.end();) {
    const auto entry = it++;
    if (std::ranges::count((*entry)->instances, instance) > 0) {
      Remove(entry, gone);
    }
  }
}

void Cache::Welcome(const std::string& instance) {
  const std::lock_guard lock(mutex_);
  std::erase(forgotten_, instance);
}

std::shared_ptr<Cache::Entry> Cache::Touch(
    const Key& key, const std::vector<std::string>& instances) {
  Entries gone;
  const std::lock_guard lock(mutex_);
  if (const auto it = index_.find(key); it != index_.end()) {
    entries_.splice(entries_.begin(), entries_, it->second);
  } else if (std::ranges::find_first_of(instances, forgotten_) !=
             instances.end()) {
    return std::make_shared<Entry>(key, instances);
  } else {
    entries_.push_front(std::make_shared<Entry>(key, instances));
    index_.emplace(key, entries_.begin());
    if (entries_.size() > kMostEntries) Remove(std::prev(entries_.end()), gone);
  }
  return entries_.front();
}

void Cache::Account(Entry& entry, const std::vector<Buffer>& memory,
                    std::optional<Digest> series) {
  Entries gone;
  const std::lock_guard lock(mutex_);
  const auto it = index_.find(entry.key);
  if (it == index_.end() || it->second->get() != &entry) return;  // Removed.
  entries_.splice(entries_.begin(), entries_, it->second);
  entry.memory = memory;
  for (const Buffer& buffer : memory) {
    if (holders_[buffer.data()]++ == 0) bytes_ += buffer.size();
  }
  entry.series = series;
  size_t in_series = 0;
  for (auto next = entries_.begin(); series && next != entries_.end();) {
    const auto other = next++;
    if ((*other)->series == series && ++in_series > kMostInSeries)
      Remove(other, gone);
  }
  while (bytes_ > capacity_ && entries_.size() > 1) {
    Remove(std::prev(entries_.end()), gone);
  }
}

void Cache::Remove(Entries::iterator entry, Entries& gone) {
  for (const Buffer& buffer : (*entry)->memory) {
    if (--holders_[buffer.data()] > 0) continue;
    holders_.erase(buffer.data());
    bytes_ -= buffer.size();
  }
  index_.erase((*entry)->key);
  gone.splice(gone.end(), entries_, entry);
}

}  // namespace jagfeed::server
