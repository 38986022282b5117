#include "jagfeed/server/catalog.h"

#include <algorithm>
#include <condition_variable>
#include <functional>

#include "absl/strings/ascii.h"
#include "jagfeed/core/base/hash.h"
#include "jagfeed/core/base/status.h"
#include "spdlog/spdlog.h"

namespace jagfeed::server {
namespace {

// The name becomes part of a path.
absl::Status CheckDatasetName(const std::string& name) {
  JAGFEED_RETURN_IF_ERROR(CheckName(name));
  if (name.starts_with('.') || name.find_first_of("/\\") != std::string::npos) {
    return InvalidArgument(
        "a dataset's name may not start with a dot, or hold a slash or a "
        "backslash");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Catalog>> Catalog::Open(
    std::unique_ptr<Volume> volume) {
  JAGFEED_ASSIGN_OR_RETURN(const auto names, volume->List());
  std::unique_ptr<Catalog> catalog(new Catalog(std::move(volume)));
  for (const std::string& name : names) {
    Entry entry = Store::Open(*catalog->volume_, name);
    if (entry.ok()) {
      const auto snapshot = (*entry)->snapshot();
      spdlog::info("opened dataset {} with {} rows", Quoted(name),
                   snapshot->rows);
      if (!snapshot->mirror.ok()) {
        spdlog::error("{}",
                      InDataset(snapshot->mirror.status(), name).ToString());
      }
    } else {
      spdlog::error("cannot open dataset {}: {}", Quoted(name),
                    entry.status().ToString());
    }
    catalog->Add(name, entry);
  }
  catalog->rehousing_ =
      std::jthread(std::bind_front(&Catalog::Rehouse, catalog.get()));
  return catalog;
}

absl::StatusOr<std::shared_ptr<Store>> Catalog::Create(const std::string& name,
                                                       Manifest manifest,
                                                       Reservation reservation,
                                                       Device device) {
  JAGFEED_RETURN_IF_ERROR(CheckDatasetName(name));
  constexpr size_t kInstanceDigits = 32;
  if (manifest.instance.empty()) manifest.instance = RandomId();
  if (manifest.instance.size() != kInstanceDigits ||
      !std::ranges::all_of(manifest.instance, absl::ascii_isxdigit)) {
    return InvalidArgument("an instance must be 32 hexadecimal digits");
  }

  const std::lock_guard volume_lock(volume_mutex_);
  if (Contains(name)) {
    if (Entry same = Find(name, manifest.instance); same.ok()) return same;
    return absl::AlreadyExistsError("it exists already");
  }
  JAGFEED_ASSIGN_OR_RETURN(
      std::shared_ptr<Store> store,
      Store::Create(*volume_, name, std::move(manifest), reservation, device));
  spdlog::info("created dataset {}", Quoted(name));
  Add(name, store);
  return store;
}

absl::StatusOr<std::shared_ptr<Store>> Catalog::Find(
    const std::string& name, const std::string& instance) const {
  const std::lock_guard lock(mutex_);
  const auto it = datasets_.find(name);
  if (it == datasets_.end()) return NotFound("it does not exist");
  const Entry& entry = it->second;
  if (entry.ok() && !instance.empty() &&
      instance != (*entry)->snapshot()->manifest->instance) {
    return NotFound("it is gone, and another dataset now has its name");
  }
  return entry;
}

absl::StatusOr<std::shared_ptr<Store>> Catalog::FindInstance(
    const std::string& instance) const {
  const std::lock_guard lock(mutex_);
  if (by_instance_.count(instance) != 1)
    return NotFound("the dataset does not exist");
  return by_instance_.find(instance)->second;
}

absl::StatusOr<std::string> Catalog::Drop(const std::string& name,
                                          const std::string& instance) {
  const std::lock_guard volume_lock(volume_mutex_);
  const Entry entry = Find(name, instance);
  if (absl::IsNotFound(entry.status())) return entry.status();
  JAGFEED_RETURN_IF_ERROR(volume_->Remove(name));
  if (entry.ok()) (*entry)->Close(NotFound("it was dropped"));
  spdlog::info("dropped dataset {}", Quoted(name));
  const std::lock_guard lock(mutex_);
  datasets_.erase(name);
  std::erase_if(by_instance_, [&](const auto& item) {
    return entry.ok() && item.second == *entry;
  });
  return entry.ok() ? (*entry)->snapshot()->manifest->instance : "";
}

std::vector<std::string> Catalog::Names() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> names;
  names.reserve(datasets_.size());
  for (const auto& [name, entry] : datasets_) names.push_back(name);
  return names;
}

void Catalog::Rehouse(const std::stop_token& stop) const {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any never;
  for (std::vector<std::string> waiting = Names();
       !waiting.empty() && !stop.stop_requested();
       never.wait_for(lock, stop, std::chrono::seconds(1),
                      [&] { return waiting.empty(); })) {
    std::erase_if(waiting, [this](const std::string& name) {
      const Entry entry = Find(name, "");
      if (!entry.ok() || !(*entry)->snapshot()->AwaitsRoom()) return true;
      if (!(*entry)->MoveTo(std::nullopt).ok()) return false;
      spdlog::info("dataset {} is on its GPU again", Quoted(name));
      return true;
    });
  }
}

void Catalog::Add(const std::string& name, const Entry& entry) {
  const std::lock_guard lock(mutex_);
  datasets_.emplace(name, entry);
  if (entry.ok())
    by_instance_.emplace((*entry)->snapshot()->manifest->instance, *entry);
}

bool Catalog::Contains(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  return datasets_.contains(name);
}

}  // namespace jagfeed::server
