#include "jagfeed/server/cache.h"

#include <algorithm>

#include "absl/strings/cord.h"

namespace jagfeed::server {
namespace {

// The last epoch, for a rank that lags, this one, the rest of it after a
// resume, and the next.
constexpr size_t kMostInSeries = 4;
// Time for a client to upload all of a view's lists, and then to use them.
constexpr std::chrono::minutes kUploadGrace{5};
constexpr const char* kPending = "jagfeed/pending";

absl::Status Pending() {
  absl::Status status =
      absl::UnavailableError("another call is doing this work");
  status.SetPayload(kPending, absl::Cord());
  return status;
}

// Whether the inputs are at fault, rather than the moment or the caller.
bool WouldRecur(const absl::Status& status) {
  return absl::IsInvalidArgument(status) || absl::IsOutOfRange(status) ||
         absl::IsFailedPrecondition(status) || absl::IsDataLoss(status);
}

}  // namespace

bool IsPending(const absl::Status& status) {
  return status.GetPayload(kPending).has_value();
}

// The caller that a value is being made for: the one that is making it,
// together with those that wait.
class Cache::Making final : public Caller {
 public:
  bool Gone() const override {
    if (maker_ == nullptr || !maker_->Gone()) return false;
    const std::lock_guard lock(mutex_);
    std::erase_if(waiting_, [](const auto& caller) { return caller->Gone(); });
    return gone_ |= waiting_.empty();
  }
  void Wake() override {
    if (maker_ != nullptr) maker_->Wake();
  }

  void AddCurrentCaller() {
    const std::lock_guard lock(mutex_);
    if (Caller::Current() != nullptr) waiting_.push_back(Caller::Current());
  }
  void WakeAll() {
    std::unique_lock lock(mutex_);
    const auto waiting = std::exchange(waiting_, {});
    lock.unlock();
    for (const auto& caller : waiting) caller->Wake();
  }

 private:
  const std::shared_ptr<Caller> maker_ = Caller::Current();
  mutable std::mutex mutex_;  // Guards the members below.
  mutable std::vector<std::shared_ptr<Caller>> waiting_;
  mutable bool gone_ = false;
};

Cache::Value Cache::GetOrMake(std::type_index type, const Key& key,
                              absl::FunctionRef<absl::StatusOr<Made>()> make) {
  Digest digest = key.digest;
  for (const std::string& store : key.stores)
    digest = Chain(digest, DigestOf(AsBytes(store)));

  Evicted evicted;
  std::unique_lock lock(mutex_);
  // While an entry is being made, only this call removes it.
  const auto [place, is_new] = entries_.try_emplace({type, digest});
  Entry& entry = place->second;
  if (!is_new && entry.making == nullptr) {
    Touch(entry);
    return entry.value;
  }
  if (!is_new) {
    entry.making->AddCurrentCaller();
    return Pending();
  }
  // A value that is made for another, or is uploaded, takes no thread of its
  // own from the pool.
  const bool takes_thread =
      !key.uploaded &&
      dynamic_cast<Making*>(Caller::Current().get()) == nullptr;
  if (takes_thread && makers_ == kMostMaking) {
    entries_.erase(place);
    if (Caller::Current() != nullptr)
      would_be_makers_.push_back(Caller::Current());
    return Pending();
  }
  makers_ += takes_thread ? 1 : 0;
  const auto making = std::make_shared<Making>();
  entry = {key, making};
  lock.unlock();

  const Clock::time_point start = Clock::now();
  const absl::StatusOr<Made> made = [&] {
    const CallerScope scope(making);
    return make();
  }();
  Value value = made.ok() ? Value(made->value) : made.status();

  lock.lock();
  const bool stores_remain = std::ranges::all_of(
      key.stores,
      [this](const std::string& id) { return stores_.contains(id); });
  if (stores_remain &&
      (made.ok() || (WouldRecur(made.status()) && !key.uploaded))) {
    // These come first, so that the new entry is not among their choices.
    if (key.series) TrimSeries(*key.series, evicted);
    while (entries_.size() > kMostEntries &&
           EvictOne(/*must_hold_memory=*/false, evicted)) {
    }
    entry = {key, nullptr, value, made.ok() ? made->bytes : 0,
             Clock::now() - start};
    Touch(entry);
  } else {
    entries_.erase(place);
  }
  makers_ -= takes_thread ? 1 : 0;
  std::vector<std::shared_ptr<Caller>> next_makers;
  if (takes_thread) next_makers.swap(would_be_makers_);
  lock.unlock();
  making->WakeAll();
  for (const auto& caller : next_makers) caller->Wake();
  return value;
}

void Cache::AddStore(const std::string& id) {
  const std::lock_guard lock(mutex_);
  stores_.insert(id);
}

void Cache::RemoveStore(const std::string& id) {
  Evicted evicted;
  const std::lock_guard lock(mutex_);
  stores_.erase(id);
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto place = next++;
    if (place->second.making == nullptr &&
        std::ranges::count(place->second.key.stores, id) > 0)
      evicted.push_back(entries_.extract(place));
  }
}

bool Cache::ReleaseSome(int64_t shortfall) {
  Evicted evicted;
  const std::lock_guard lock(mutex_);
  // Entries may share buffers, so this is only the most that could be freed.
  int64_t idle_bytes = 0;
  for (const auto& [key, entry] : entries_)
    idle_bytes += IsIdle(entry) ? entry.bytes : 0;
  return idle_bytes >= shortfall &&
         EvictOne(/*must_hold_memory=*/true, evicted);
}

bool Cache::IsIdle(const Entry& entry) {
  return entry.making == nullptr &&
         (!entry.value.ok() || entry.value->use_count() == 1);
}

void Cache::Touch(Entry& entry) const {
  entry.worth = evicted_worth_ + entry.cost;
  entry.last_used = Clock::now();
}

void Cache::TrimSeries(Digest series, Evicted& evicted) {
  std::vector<Entries::iterator> members;
  for (auto place = entries_.begin(); place != entries_.end(); ++place) {
    if (place->second.making == nullptr && place->second.key.series == series)
      members.push_back(place);
  }
  if (members.size() < kMostInSeries) return;
  evicted.push_back(entries_.extract(std::ranges::min(
      members, {},
      [](Entries::iterator place) { return place->second.last_used; })));
}

bool Cache::EvictOne(bool must_hold_memory, Evicted& evicted) {
  const Clock::time_point now = Clock::now();
  const auto rank = [now](const Entry& entry) {
    return std::pair(entry.key.uploaded && now - entry.last_used < kUploadGrace,
                     entry.worth);
  };
  auto victim = entries_.end();
  for (auto place = entries_.begin(); place != entries_.end(); ++place) {
    const Entry& entry = place->second;
    if (!IsIdle(entry) || (must_hold_memory && entry.bytes == 0)) continue;
    if (victim == entries_.end() || rank(entry) < rank(victim->second))
      victim = place;
  }
  if (victim == entries_.end()) return false;
  evicted_worth_ = std::max(evicted_worth_, victim->second.worth);
  evicted.push_back(entries_.extract(victim));
  return true;
}

}  // namespace jagfeed::server
