#include "jagfeed/core/store/store.h"

#include <utility>

#include "absl/cleanup/cleanup.h"
#include "jagfeed/core/base/status.h"

namespace jagfeed {
namespace {

constexpr const char* kManifestFile = "manifest";
constexpr const char* kCommitsFile = "commits";

absl::StatusOr<Manifest> ReadManifest(const File& file) {
  JAGFEED_ASSIGN_OR_RETURN(const int64_t size, file.Size());
  JAGFEED_ASSIGN_OR_RETURN(const auto mapping, file.Map(size + 1));
  return Manifest::Parse({reinterpret_cast<const char*>(mapping.get()),
                          static_cast<size_t>(size)});
}

}  // namespace

absl::StatusOr<std::shared_ptr<Store>> Store::Create(Volume& volume,
                                                     const std::string& name,
                                                     Manifest manifest,
                                                     Reservation reservation) {
  JAGFEED_RETURN_IF_ERROR(CheckSchema(manifest.schema));
  absl::Cleanup abandon = [&] { volume.Abandon(name).IgnoreError(); };
  const auto create = [&](const std::string& file) {
    return volume.Create(name, file);
  };

  JAGFEED_ASSIGN_OR_RETURN(const auto manifest_file, create(kManifestFile));
  JAGFEED_RETURN_IF_ERROR(
      manifest_file->Write(0, AsBytes(manifest.ToString())));
  JAGFEED_RETURN_IF_ERROR(manifest_file->Sync());

  JAGFEED_ASSIGN_OR_RETURN(auto commits_file, create(kCommitsFile));
  CommitLog log(std::move(commits_file));
  JAGFEED_RETURN_IF_ERROR(log.Initialize());

  JAGFEED_ASSIGN_OR_RETURN(
      Tail tail,
      Tail::Open(std::make_shared<Manifest>(std::move(manifest)), create));
  JAGFEED_RETURN_IF_ERROR(tail.Initialize(reservation));

  JAGFEED_RETURN_IF_ERROR(volume.Publish(name));
  std::move(abandon).Cancel();
  return std::shared_ptr<Store>(new Store(std::move(tail), std::move(log), {}));
}

absl::StatusOr<std::shared_ptr<Store>> Store::Open(Volume& volume,
                                                   const std::string& name) {
  const auto open =
      [&](const std::string& file) -> absl::StatusOr<std::shared_ptr<File>> {
    auto opened = volume.Open(name, file);
    if (!absl::IsNotFound(opened.status())) return opened;
    return DataLoss("file ", file, " is missing");
  };

  JAGFEED_ASSIGN_OR_RETURN(const auto manifest_file, open(kManifestFile));
  JAGFEED_ASSIGN_OR_RETURN(Manifest manifest, ReadManifest(*manifest_file));

  JAGFEED_ASSIGN_OR_RETURN(auto commits_file, open(kCommitsFile));
  CommitLog log(std::move(commits_file));
  JAGFEED_ASSIGN_OR_RETURN(const std::vector<Commit> history,
                           log.Recover(kRememberedPushes));

  JAGFEED_ASSIGN_OR_RETURN(
      Tail tail,
      Tail::Open(std::make_shared<Manifest>(std::move(manifest)), open));
  JAGFEED_RETURN_IF_ERROR(
      tail.Recover(history.empty() ? 0 : history.back().end_row));
  return std::shared_ptr<Store>(
      new Store(std::move(tail), std::move(log), history));
}

Store::Store(Tail tail, CommitLog log, const std::vector<Commit>& history)
    : tail_(std::move(tail)), log_(std::move(log)) {
  for (const Commit& commit : history) Remember(commit);
  Snapshot snapshot = tail_.TakeSnapshot();
  snapshot.sealed = sealed_;
  snapshot_ = staged_snapshot_ =
      std::make_shared<Snapshot>(std::move(snapshot));
}

std::shared_ptr<const Snapshot> Store::snapshot() const {
  const std::lock_guard lock(mutex_);
  return snapshot_;
}

absl::StatusOr<Commit> Store::Push(
    absl::string_view push_id,
    absl::FunctionRef<absl::Status(Appender&)> write) {
  std::unique_lock lock(tail_mutex_);
  JAGFEED_ASSIGN_OR_RETURN(
      const Commit commit,
      Write(push_id.empty() ? Digest() : DigestOf(AsBytes(push_id)), write));
  lock.unlock();
  JAGFEED_RETURN_IF_ERROR(Flush(commit));
  return commit;
}

absl::Status Store::Seal() {
  std::unique_lock lock(tail_mutex_);
  const Commit commit = {
      .first_row = tail_.rows(), .end_row = tail_.rows(), .seals = true};
  if (!sealed_) {
    JAGFEED_RETURN_IF_ERROR(tail_.Release());
    Stage(commit);
  }
  lock.unlock();
  return Flush(commit);
}

void Store::Close(absl::Status reason) {
  const std::lock_guard lock(mutex_);
  closed_ = std::move(reason);
}

absl::StatusOr<Commit> Store::Write(
    Digest push_id, absl::FunctionRef<absl::Status(Appender&)> write) {
  if (const auto it = pushes_.find(push_id); it != pushes_.end()) {
    return it->second;
  }
  if (sealed_)
    return FailedPrecondition("it is sealed, and takes no more rows");
  {
    const std::lock_guard lock(mutex_);
    JAGFEED_RETURN_IF_ERROR(closed_);
  }
  // Bytes past the last whole row do no harm, even if they cannot be freed.
  absl::Cleanup undo = [this] { tail_.Trim().IgnoreError(); };
  Appender appender(tail_);
  JAGFEED_RETURN_IF_ERROR(write(appender));
  JAGFEED_ASSIGN_OR_RETURN(const int64_t rows, appender.Finish());
  JAGFEED_RETURN_IF_ERROR(tail_.AddRows(rows));
  std::move(undo).Cancel();

  const Commit commit = {.first_row = tail_.rows() - rows,
                         .end_row = tail_.rows(),
                         .push_id = push_id};
  if (rows > 0) Stage(commit);
  return commit;
}

void Store::Stage(const Commit& commit) {
  Remember(commit);
  auto snapshot = std::make_shared<Snapshot>(tail_.TakeSnapshot());
  snapshot->sealed = sealed_;
  const std::lock_guard lock(mutex_);
  staged_.push_back(commit);
  staged_snapshot_ = std::move(snapshot);
}

void Store::Remember(const Commit& commit) {
  sealed_ = commit.seals;
  if (commit.push_id == Digest()) return;
  pushes_.emplace(commit.push_id, commit);
  push_order_.push_back(commit.push_id);
  if (push_order_.size() > kRememberedPushes) {
    pushes_.erase(push_order_.front());
    push_order_.pop_front();
  }
}

absl::Status Store::Flush(const Commit& awaited) {
  const std::lock_guard log_lock(log_mutex_);
  std::unique_lock lock(mutex_);
  if (snapshot_->rows >= awaited.end_row &&
      (snapshot_->sealed || !awaited.seals)) {
    return absl::OkStatus();
  }
  JAGFEED_RETURN_IF_ERROR(closed_);
  const std::vector<Commit> commits = std::exchange(staged_, {});
  std::shared_ptr<const Snapshot> snapshot = staged_snapshot_;
  lock.unlock();

  absl::Status status = tail_.Sync();
  if (status.ok()) status = log_.Append(commits);

  lock.lock();
  if (status.ok()) {
    snapshot_ = std::move(snapshot);
  } else {
    // After a failed sync, nobody knows which bytes the disk has.
    closed_ = Within(status, "it takes no more rows until the server restarts");
  }
  return status;
}

}  // namespace jagfeed
