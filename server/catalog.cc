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

// On the volume, a draft has a name that no dataset can have.
constexpr const char* kDraftPrefix = ".draft-";

std::string InstanceOf(const Store& store) {
  return store.snapshot()->manifest->instance;
}

absl::Status Taken() { return absl::AlreadyExistsError("it exists already"); }

}  // namespace

absl::StatusOr<std::unique_ptr<Catalog>> Catalog::Open(
    std::unique_ptr<Volume> volume,
    std::chrono::duration<double> draft_timeout) {
  JAGFEED_ASSIGN_OR_RETURN(const auto names, volume->List());
  std::unique_ptr<Catalog> catalog(new Catalog(std::move(volume)));
  for (const std::string& name : names) {
    if (name.starts_with(kDraftPrefix)) {
      JAGFEED_RETURN_IF_ERROR(catalog->volume_->Remove(name));
      continue;
    }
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
    catalog->Replace(name, entry);
  }
  catalog->housekeeper_ = std::jthread(
      std::bind_front(&Catalog::KeepHouse, catalog.get()), draft_timeout);
  return catalog;
}

absl::StatusOr<std::shared_ptr<Store>> Catalog::Create(const std::string& name,
                                                       NewDataset dataset) {
  JAGFEED_RETURN_IF_ERROR(CheckDatasetName(name));
  constexpr size_t kInstanceDigits = 32;
  Manifest& manifest = dataset.manifest;
  if (manifest.instance.empty()) manifest.instance = RandomId();
  if (manifest.instance.size() != kInstanceDigits ||
      !std::ranges::all_of(manifest.instance, absl::ascii_isxdigit)) {
    return InvalidArgument("an instance must be 32 hexadecimal digits");
  }

  const std::lock_guard volume_lock(volume_mutex_);
  if (Entry same = FindOrDraft(name, manifest.instance); same.ok()) return same;
  if (Contains(name) && !dataset.replace) return Taken();
  if (dataset.draft) JAGFEED_RETURN_IF_ERROR(DropDraft(name));
  JAGFEED_ASSIGN_OR_RETURN(
      std::shared_ptr<Store> store,
      Store::Create(*volume_, dataset.draft ? kDraftPrefix + name : name,
                    std::move(manifest), dataset.reservation, dataset.device));
  spdlog::info("created {} {}", dataset.draft ? "a draft of" : "dataset",
               Quoted(name));
  if (dataset.draft) {
    const std::lock_guard lock(mutex_);
    drafts_[name] = {store, dataset.replace, Clock::now()};
  } else {
    Replace(name, store);
  }
  return store;
}

absl::StatusOr<std::shared_ptr<Store>> Catalog::Find(
    const std::string& name, const std::string& instance) const {
  const std::lock_guard lock(mutex_);
  const auto it = datasets_.find(name);
  if (it == datasets_.end()) {
    return NotFound("it does not exist",
                    drafts_.contains(name) ? " yet, but has a draft" : "");
  }
  const Entry& entry = it->second;
  if (entry.ok() && !instance.empty() && instance != InstanceOf(**entry)) {
    return NotFound("it is gone, and another dataset now has its name");
  }
  return entry;
}

absl::StatusOr<std::shared_ptr<Store>> Catalog::FindOrDraft(
    const std::string& name, const std::string& instance) const {
  const std::optional<Draft> draft = FindDraft(name, instance);
  return draft ? draft->store : Find(name, instance);
}

absl::StatusOr<std::shared_ptr<Store>> Catalog::FindInstance(
    const std::string& instance) const {
  const std::lock_guard lock(mutex_);
  if (by_instance_.count(instance) != 1)
    return NotFound("the dataset does not exist");
  return by_instance_.find(instance)->second;
}

absl::StatusOr<std::string> Catalog::Publish(const std::string& name,
                                             const std::string& instance) {
  const std::lock_guard volume_lock(volume_mutex_);
  const std::optional<Draft> draft = FindDraft(name, instance);
  if (!draft) {
    if (instance.empty()) return InvalidArgument("give the draft's instance");
    JAGFEED_RETURN_IF_ERROR(Find(name, instance).status());
    return "";  // This is a retry.
  }
  if (Contains(name) && !draft->replace) return Taken();
  JAGFEED_RETURN_IF_ERROR(volume_->Rename(kDraftPrefix + name, name));
  spdlog::info("published dataset {}", Quoted(name));
  const std::string replaced = Replace(name, draft->store);
  const std::lock_guard lock(mutex_);
  drafts_.erase(name);
  return replaced;
}

absl::StatusOr<std::string> Catalog::Drop(const std::string& name,
                                          const std::string& instance) {
  const std::lock_guard volume_lock(volume_mutex_);
  if (FindDraft(name, instance)) {
    JAGFEED_RETURN_IF_ERROR(DropDraft(name));
    return "";
  }
  const absl::Status found = Find(name, instance).status();
  if (absl::IsNotFound(found)) return found;
  JAGFEED_RETURN_IF_ERROR(volume_->Remove(name));
  spdlog::info("dropped dataset {}", Quoted(name));
  return Replace(name, std::nullopt);
}

std::vector<std::string> Catalog::Names() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> names;
  names.reserve(datasets_.size());
  for (const auto& [name, entry] : datasets_) names.push_back(name);
  return names;
}

std::optional<Catalog::Draft> Catalog::FindDraft(
    const std::string& name, const std::optional<std::string>& instance) const {
  const std::lock_guard lock(mutex_);
  const auto it = drafts_.find(name);
  if (it == drafts_.end()) return std::nullopt;
  const Draft& draft = it->second;
  if (instance && instance != InstanceOf(*draft.store)) return std::nullopt;
  draft.last_used = Clock::now();
  return draft;
}

std::string Catalog::Replace(const std::string& name,
                             const std::optional<Entry>& entry) {
  std::shared_ptr<Store> gone;  // Freed after unlocking.
  const std::lock_guard lock(mutex_);
  if (const auto old = datasets_.extract(name))
    gone = old.mapped().value_or(nullptr);
  if (entry) datasets_.emplace(name, *entry);
  if (entry && entry->ok()) by_instance_.emplace(InstanceOf(***entry), **entry);
  if (gone == nullptr) return "";
  gone->Close(NotFound("it was dropped"));
  std::erase_if(by_instance_,
                [&](const auto& item) { return item.second == gone; });
  return InstanceOf(*gone);
}

absl::Status Catalog::DropDraft(const std::string& name) {
  const std::optional<Draft> draft = FindDraft(name, std::nullopt);
  if (!draft) return absl::OkStatus();
  JAGFEED_RETURN_IF_ERROR(volume_->Remove(kDraftPrefix + name));
  draft->store->Close(NotFound("its draft was dropped"));
  spdlog::info("dropped a draft of {}", Quoted(name));
  const std::lock_guard lock(mutex_);
  drafts_.erase(name);
  return absl::OkStatus();
}

void Catalog::KeepHouse(const std::stop_token& stop,
                        std::chrono::duration<double> draft_timeout) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any never;
  for (std::vector<std::string> waiting = Names(); !stop.stop_requested();
       never.wait_for(lock, stop, std::chrono::seconds(1),
                      [] { return false; })) {
    std::erase_if(waiting, std::bind_front(&Catalog::Rehouse, this));
    const std::lock_guard volume_lock(volume_mutex_);
    for (const std::string& name : IdleDrafts(draft_timeout))
      DropDraft(name).IgnoreError();  // It is tried again later.
  }
}

bool Catalog::Rehouse(const std::string& name) const {
  const Entry entry = Find(name, "");
  if (!entry.ok() || !(*entry)->snapshot()->AwaitsRoom()) return true;
  if (!(*entry)->MoveTo(std::nullopt).ok()) return false;
  spdlog::info("dataset {} is on its GPU again", Quoted(name));
  return true;
}

std::vector<std::string> Catalog::IdleDrafts(
    std::chrono::duration<double> timeout) {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> idle;
  for (auto& [name, draft] : drafts_) {
    const bool in_a_call = draft.store.use_count() > 1;
    if (in_a_call) draft.last_used = Clock::now();
    if (Clock::now() - draft.last_used > timeout) idle.push_back(name);
  }
  return idle;
}

bool Catalog::Contains(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  return datasets_.contains(name);
}

}  // namespace jagfeed::server
