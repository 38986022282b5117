#include "jagfeed/server/catalog.h"

#include <algorithm>
#include <condition_variable>
#include <functional>
#include <set>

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

void LogOpening(const std::string& name,
                const absl::StatusOr<std::shared_ptr<Store>>& store) {
  if (!store.ok()) {
    return spdlog::error("cannot open dataset {}: {}", Quoted(name),
                         store.status().ToString());
  }
  const auto snapshot = (*store)->snapshot();
  spdlog::info("opened dataset {} with {} rows", Quoted(name), snapshot->rows);
  if (!snapshot->mirror.ok())
    spdlog::error("{}", InDataset(snapshot->mirror.status(), name).ToString());
}

absl::Status Taken() { return absl::AlreadyExistsError("it exists already"); }

}  // namespace

absl::StatusOr<std::unique_ptr<Catalog>> Catalog::Open(
    std::unique_ptr<Volume> volume,
    std::chrono::duration<double> draft_timeout) {
  std::unique_ptr<Catalog> catalog(new Catalog(std::move(volume)));
  JAGFEED_RETURN_IF_ERROR(catalog->Scan());
  catalog->housekeeper_ = std::jthread(
      std::bind_front(&Catalog::KeepHouse, catalog.get()), draft_timeout);
  return catalog;
}

void Catalog::OnGone(std::function<void(const std::string&)> notify) {
  const std::lock_guard volume_lock(volume_mutex_);
  on_gone_ = std::move(notify);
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

absl::Status Catalog::Publish(const std::string& name,
                              const std::string& instance) {
  const std::lock_guard volume_lock(volume_mutex_);
  const std::optional<Draft> draft = FindDraft(name, instance);
  if (!draft) {
    if (instance.empty()) return InvalidArgument("give the draft's instance");
    return Find(name, instance).status();  // It may be a retry.
  }
  if (Contains(name) && !draft->replace) return Taken();
  JAGFEED_RETURN_IF_ERROR(volume_->Rename(kDraftPrefix + name, name));
  spdlog::info("published dataset {}", Quoted(name));
  Replace(name, draft->store);
  const std::lock_guard lock(mutex_);
  drafts_.erase(name);
  return absl::OkStatus();
}

absl::Status Catalog::Drop(const std::string& name,
                           const std::string& instance) {
  const std::lock_guard volume_lock(volume_mutex_);
  if (FindDraft(name, instance)) return DropDraft(name);
  absl::Status found = Find(name, instance).status();
  if (absl::IsNotFound(found)) return found;
  JAGFEED_RETURN_IF_ERROR(volume_->Remove(name));
  spdlog::info("dropped dataset {}", Quoted(name));
  Replace(name, std::nullopt);
  return absl::OkStatus();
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

absl::Status Catalog::Scan() {
  JAGFEED_ASSIGN_OR_RETURN(const auto listed, volume_->List());
  const std::set names(listed.begin(), listed.end());
  for (const std::string& name : Names()) {
    if (!names.contains(name)) Replace(name, std::nullopt);
  }
  for (const std::string& name : names) {
    if (name.starts_with(kDraftPrefix)) {
      if (!read_only()) JAGFEED_RETURN_IF_ERROR(volume_->Remove(name));
      continue;
    }
    const Entry old = Find(name, "");
    const std::string instance = Store::PeekInstance(*volume_, name);
    // One that is open stays so while the volume cannot be read.
    if (old.ok() && (instance.empty() || instance == InstanceOf(**old)))
      continue;
    const Entry entry = Store::Open(*volume_, name);
    // After a swap meanwhile, its files might be of two datasets.
    if (instance != Store::PeekInstance(*volume_, name)) continue;
    if (entry.ok() || entry.status() != old.status()) LogOpening(name, entry);
    Replace(name, entry);
  }
  return absl::OkStatus();
}

void Catalog::Replace(const std::string& name,
                      const std::optional<Entry>& entry) {
  std::unique_lock lock(mutex_);
  const auto old = datasets_.extract(name);
  const auto gone = old ? old.mapped().value_or(nullptr) : nullptr;
  std::erase_if(by_instance_,
                [&](const auto& item) { return item.second == gone; });
  if (entry) datasets_.emplace(name, *entry);
  if (entry && entry->ok()) by_instance_.emplace(InstanceOf(***entry), **entry);
  lock.unlock();
  if (gone == nullptr) return;
  gone->Close(NotFound("it was dropped"));
  if (on_gone_) on_gone_(InstanceOf(*gone));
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
  while (!never.wait_for(lock, stop, std::chrono::seconds(1),
                         [&] { return stop.stop_requested(); })) {
    for (const std::string& name : Names()) Rehouse(name);
    const std::lock_guard volume_lock(volume_mutex_);
    // What fails is tried again later.
    for (const std::string& name : IdleDrafts(draft_timeout))
      DropDraft(name).IgnoreError();
    if (read_only()) Scan().IgnoreError();
  }
}

void Catalog::Rehouse(const std::string& name) const {
  const Entry entry = Find(name, "");
  if (entry.ok() && (*entry)->snapshot()->AwaitsRoom() &&
      (*entry)->MoveTo(std::nullopt).ok())
    spdlog::info("dataset {} is on its GPU again", Quoted(name));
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
