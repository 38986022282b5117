#include "jagfeed/server/catalog.h"

#include <algorithm>
#include <set>
#include <utility>

#include "jagfeed/core/base/periodic.h"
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

// On the volume, drafts and successors have names that no dataset can have.
constexpr const char* kDraftPrefix = ".draft-";
constexpr const char* kSuccessorPrefix = ".staged-";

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

bool IsInstance(const Catalog::Entry& entry, const std::string& instance) {
  return entry.ok() && InstanceOf(**entry) == instance;
}

absl::Status CheckHasRows(const Store& store, const DatasetSpec& wanted) {
  JAGFEED_RETURN_IF_ERROR(store.CheckIndex());
  const std::shared_ptr<const Snapshot> snapshot = store.snapshot();
  const int64_t rows = std::clamp<int64_t>(wanted.rows.value_or(snapshot->rows),
                                           0, snapshot->rows);
  const bool has_them = !wanted.fingerprint ||
                        wanted.fingerprint == snapshot->FingerprintAt(rows) ||
                        wanted.fingerprint == snapshot->Fingerprint();
  return has_them ? absl::OkStatus() : OtherRows();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Catalog>> Catalog::Open(
    std::unique_ptr<Volume> volume,
    std::chrono::duration<double> draft_timeout) {
  std::unique_ptr<Catalog> catalog(new Catalog(std::move(volume)));
  JAGFEED_RETURN_IF_ERROR(catalog->Scan());
  catalog->housekeeper_ = EverySecond(
      [self = catalog.get(), draft_timeout](const std::stop_token&) {
        self->KeepHouse(draft_timeout);
      });
  return catalog;
}

void Catalog::Watch(Watcher watcher) {
  const std::scoped_lock locks(volume_mutex_, mutex_);
  watcher_ = std::move(watcher);
  if (!watcher_) return;
  for (const auto& [id, store] : by_id_) watcher_(id, true);
}

Catalog::Entry Catalog::Create(const std::string& name, NewDataset dataset) {
  JAGFEED_RETURN_IF_ERROR(CheckDatasetName(name));
  Manifest& manifest = dataset.manifest;
  if (manifest.instance.empty()) manifest.instance = RandomId();
  if (!IsRandomId(manifest.instance))
    return InvalidArgument("an instance must be 32 hexadecimal digits");

  const std::lock_guard volume_lock(volume_mutex_);
  if (Entry same = FindOrDraft(name, manifest.instance); same.ok()) return same;
  JAGFEED_RETURN_IF_ERROR(CheckMayTake(name, dataset.replace));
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
    Replace(name, Opened{store});
  }
  return store;
}

Catalog::Entry Catalog::Find(const std::string& name,
                             const std::string& instance) const {
  const std::lock_guard lock(mutex_);
  if (const auto successor = folders_.find(kSuccessorPrefix + name);
      successor != folders_.end() &&
      IsInstance(successor->second.store, instance))
    return successor->second.store;
  const auto found = folders_.find(name);
  if (found == folders_.end() || name.starts_with(kSuccessorPrefix))
    return NotFound("it does not exist",
                    drafts_.contains(name) ? " yet, but has a draft" : "");
  const Entry& entry = found->second.store;
  if (entry.ok() && !instance.empty() && !IsInstance(entry, instance))
    return NotFound("it is gone, and another dataset now has its name");
  return entry;
}

Catalog::Entry Catalog::FindOrDraft(const std::string& name,
                                    const std::string& instance) const {
  const std::optional<Draft> draft = FindDraft(name, instance);
  return draft ? draft->store : Find(name, instance);
}

Catalog::Entry Catalog::FindRows(const std::string& name,
                                 const DatasetSpec& wanted) const {
  // The successor is looked up first, so that it is not missed while it is
  // published.
  const Entry successor = FindSuccessor(name);
  JAGFEED_ASSIGN_OR_RETURN(auto store, Find(name, wanted.instance));
  const absl::Status status = CheckHasRows(*store, wanted);
  if (status.ok()) return store;
  // A client of replicas knows a successor only by its fingerprint.
  const bool by_fingerprint = wanted.instance.empty() && wanted.fingerprint;
  return by_fingerprint && successor.ok() &&
                 CheckHasRows(**successor, wanted).ok()
             ? successor
             : status;
}

Catalog::Entry Catalog::FindSuccessor(const std::string& name) const {
  const std::optional<Opened> folder = FindFolder(kSuccessorPrefix + name);
  return folder ? folder->store : NotFound("it has no successor");
}

Catalog::Entry Catalog::FindStore(const std::string& id) const {
  const std::lock_guard lock(mutex_);
  const auto found = by_id_.find(id);
  if (found == by_id_.end()) return NotFound("the dataset does not exist");
  return found->second;
}

absl::Status Catalog::Stage(const std::string& name,
                            const std::string& instance) {
  if (instance.empty()) return InvalidArgument("give the draft's instance");
  const std::lock_guard volume_lock(volume_mutex_);
  const std::optional<Draft> draft = FindDraft(name, instance);
  if (!draft) return Find(name, instance).status();  // It may be a retry.
  JAGFEED_RETURN_IF_ERROR(CheckMayTake(name, draft->replace));
  if (!FindFolder(name))
    return FailedPrecondition("there is no dataset for its draft to succeed");
  return PromoteDraft(name, *draft, kSuccessorPrefix + name);
}

absl::Status Catalog::Publish(const std::string& name,
                              const std::string& instance) {
  if (instance.empty()) return InvalidArgument("give the draft's instance");
  const std::lock_guard volume_lock(volume_mutex_);
  const std::string staged = kSuccessorPrefix + name;
  if (const std::optional<Draft> draft = FindDraft(name, instance)) {
    JAGFEED_RETURN_IF_ERROR(CheckMayTake(name, draft->replace));
    JAGFEED_RETURN_IF_ERROR(PromoteDraft(name, *draft, name));
    // It was to succeed a dataset that is gone. If it stays, the next publish
    // takes it.
    DropFolder(staged).IgnoreError();
  } else if (const Entry successor = FindSuccessor(name);
             IsInstance(successor, instance)) {
    JAGFEED_RETURN_IF_ERROR(CheckMayTake(name, /*replace=*/true));
    JAGFEED_RETURN_IF_ERROR(volume_->Rename(staged, name));
    Replace(name, Opened{successor});
    const std::lock_guard lock(mutex_);
    folders_.erase(staged);
  } else {
    return Find(name, instance).status();  // It may be a retry.
  }
  spdlog::info("published dataset {}", Quoted(name));
  return absl::OkStatus();
}

absl::Status Catalog::Drop(const std::string& name,
                           const std::string& instance) {
  const std::lock_guard volume_lock(volume_mutex_);
  JAGFEED_RETURN_IF_ERROR(CheckVolume());
  if (FindDraft(name, instance)) return DropDraft(name);
  if (absl::Status found = Find(name, instance).status();
      absl::IsNotFound(found))
    return found;
  const bool only_successor = IsInstance(FindSuccessor(name), instance);
  JAGFEED_RETURN_IF_ERROR(DropFolder(kSuccessorPrefix + name));
  if (only_successor) return absl::OkStatus();
  JAGFEED_RETURN_IF_ERROR(DropFolder(name));
  spdlog::info("dropped dataset {}", Quoted(name));
  return absl::OkStatus();
}

std::vector<std::string> Catalog::Names() const {
  std::vector<std::string> names = Folders();
  std::erase_if(names, [](const std::string& name) {
    return name.starts_with(kSuccessorPrefix);
  });
  return names;
}

std::vector<std::string> Catalog::Folders() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> names;
  names.reserve(folders_.size());
  for (const auto& [name, folder] : folders_) names.push_back(name);
  return names;
}

std::optional<Catalog::Opened> Catalog::FindFolder(
    const std::string& folder) const {
  const std::lock_guard lock(mutex_);
  const auto found = folders_.find(folder);
  return found == folders_.end() ? std::nullopt : std::optional(found->second);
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
  for (const std::string& name : names) {
    if (name.starts_with(kDraftPrefix)) {
      if (!read_only()) JAGFEED_RETURN_IF_ERROR(volume_->Remove(name));
      continue;
    }
    ScanFolder(name);
  }
  // This comes last, so that a successor stays until it has its new name.
  for (const std::string& name : Folders()) {
    if (!names.contains(name)) ScanFolder(name);
  }
  return absl::OkStatus();
}

void Catalog::ScanFolder(const std::string& folder) {
  const std::optional<Opened> old = FindFolder(folder);
  const std::optional<File::Stamp> before = Store::StampOf(*volume_, folder);
  if (!before && !volume_->Contains(folder))
    return Replace(folder, std::nullopt);
  // One that is open stays so while the volume cannot be read.
  if (old && old->store.ok() &&
      (!before || (before == old->stamp && (*old->store)->CheckInPlace().ok())))
    return;
  const Entry entry = Store::Open(*volume_, folder);
  const std::optional<File::Stamp> after = Store::StampOf(*volume_, folder);
  // If the writer changed it meanwhile, its files might be of two datasets.
  if (read_only() && after != before) return;
  // A folder that moved meanwhile seems to lack files.
  if (old && old->store.ok() && absl::IsDataLoss(entry.status()) &&
      before == old->stamp)
    return;
  if (entry.ok() || !old || entry.status() != old->store.status())
    LogOpening(folder, entry);
  Replace(folder, Opened{entry, after});
}

void Catalog::Refresh(const std::string& name) {
  if (!read_only() || !CheckDatasetName(name).ok() || !CheckVolume().ok())
    return;
  const std::lock_guard volume_lock(volume_mutex_);
  // In this order, a successor that is published meanwhile is found under one
  // name or the other.
  ScanFolder(kSuccessorPrefix + name);
  ScanFolder(name);
}

void Catalog::Replace(const std::string& folder,
                      const std::optional<Opened>& next) {
  const std::shared_ptr<Store> come =
      next ? next->store.value_or(nullptr) : nullptr;
  if (watcher_ && come != nullptr) watcher_(come->id(), true);
  std::unique_lock lock(mutex_);
  const auto old = folders_.extract(folder);
  const std::shared_ptr<Store> gone =
      old ? old.mapped().store.value_or(nullptr) : nullptr;
  if (gone != nullptr) by_id_.erase(gone->id());
  if (come != nullptr) by_id_.emplace(come->id(), come);
  if (next) folders_.emplace(folder, *next);
  lock.unlock();
  if (gone != nullptr) gone->Close(NotFound("it was dropped"));
  if (watcher_ && gone != nullptr) watcher_(gone->id(), false);
}

bool Catalog::IsForeign(const std::string& folder) const {
  if (!volume_->Contains(folder)) return false;
  const std::optional<Opened> known = FindFolder(folder);
  if (!known) return true;
  const std::optional<File::Stamp> stamp = Store::StampOf(*volume_, folder);
  // A folder that has only lost its files is still the same one.
  if (known->store.ok()) return stamp && !(*known->store)->CheckInPlace().ok();
  return stamp && stamp != known->stamp;
}

absl::Status Catalog::CheckMayTake(const std::string& name,
                                   bool replace) const {
  JAGFEED_RETURN_IF_ERROR(CheckVolume());
  if (IsForeign(name)) {
    return absl::AlreadyExistsError(
        "a folder of that name was put in the data directory while the server "
        "ran; restart the server to open it, or move it away");
  }
  return replace || !FindFolder(name)
             ? absl::OkStatus()
             : absl::AlreadyExistsError("it exists already");
}

absl::Status Catalog::PromoteDraft(const std::string& name, const Draft& draft,
                                   const std::string& folder) {
  JAGFEED_RETURN_IF_ERROR(volume_->Rename(kDraftPrefix + name, folder));
  Replace(folder, Opened{draft.store});
  const std::lock_guard lock(mutex_);
  drafts_.erase(name);
  return absl::OkStatus();
}

absl::Status Catalog::DropFolder(const std::string& folder) {
  if (!FindFolder(folder)) return absl::OkStatus();
  if (!IsForeign(folder)) JAGFEED_RETURN_IF_ERROR(volume_->Remove(folder));
  Replace(folder, std::nullopt);
  return absl::OkStatus();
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

void Catalog::KeepHouse(std::chrono::duration<double> draft_timeout) {
  for (const std::string& name : Names()) {
    const Entry entry = Find(name, "");
    if (entry.ok() && (*entry)->snapshot()->AwaitsRoom() &&
        (*entry)->MoveTo(std::nullopt).ok())
      spdlog::info("dataset {} is on its GPU again", Quoted(name));
  }
  const std::lock_guard volume_lock(volume_mutex_);
  // What fails is tried again later.
  for (const std::string& name : IdleDrafts(draft_timeout))
    DropDraft(name).IgnoreError();
  if (read_only()) Scan().IgnoreError();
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

}  // namespace jagfeed::server
