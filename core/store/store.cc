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

absl::StatusOr<std::shared_ptr<Mirror>> MirrorOn(Device device,
                                                 const Tail& tail,
                                                 Reservation reservation = {}) {
  if (!device.is_gpu) return nullptr;
  return Mirror::Create(device, tail.TakeSnapshot(),
                        reservation.ValueBytes(tail.schema()));
}

}  // namespace

absl::StatusOr<std::shared_ptr<Store>> Store::Create(Volume& volume,
                                                     const std::string& name,
                                                     Manifest manifest,
                                                     Reservation reservation,
                                                     Device device) {
  JAGFEED_RETURN_IF_ERROR(CheckSchema(manifest.schema));
  absl::Cleanup abandon = [&] { volume.Abandon(name).IgnoreError(); };
  std::vector<File::Lease> leases;
  const auto create =
      [&](const std::string& file) -> absl::StatusOr<std::shared_ptr<File>> {
    JAGFEED_ASSIGN_OR_RETURN(auto created, volume.Create(name, file));
    JAGFEED_ASSIGN_OR_RETURN(leases.emplace_back(), created->Open());
    return created;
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

  JAGFEED_ASSIGN_OR_RETURN(auto mirror, MirrorOn(device, tail, reservation));
  std::vector<Commit> history;
  if (mirror != nullptr) {
    history.push_back({.device = mirror->gpu().device()});
    JAGFEED_RETURN_IF_ERROR(log.Append(history));
  }
  JAGFEED_RETURN_IF_ERROR(volume.Publish(name));
  std::move(abandon).Cancel();
  return std::shared_ptr<Store>(
      new Store(std::move(tail), std::move(log), history, std::move(mirror)));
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
  JAGFEED_ASSIGN_OR_RETURN(
      const std::vector<Commit> history,
      log.Recover(volume.read_only() ? 1 : kRememberedPushes));
  const Commit last = history.empty() ? Commit() : history.back();
  if (volume.read_only() && !last.sealed)
    return NotFound("a read-only server opens it only once it is sealed");

  JAGFEED_ASSIGN_OR_RETURN(
      Tail tail,
      Tail::Open(std::make_shared<Manifest>(std::move(manifest)), open));
  JAGFEED_RETURN_IF_ERROR(tail.Recover(last.end_row));
  auto verifier =
      std::make_shared<Verifier>(tail.TakeSnapshot(), last.index_check);
  if (last.device.is_gpu)
    JAGFEED_RETURN_IF_ERROR(verifier->CheckIndex().status());
  auto mirror = MirrorOn(last.device, tail);
  if (!mirror.ok()) {
    mirror = Within(mirror.status(), "it belongs on ", last.device.ToString(),
                    ", and is not there");
  }
  return std::shared_ptr<Store>(new Store(std::move(tail), std::move(log),
                                          history, std::move(mirror),
                                          std::move(verifier)));
}

std::optional<File::Stamp> Store::StampOf(Volume& volume,
                                          const std::string& name) {
  const auto file = volume.Open(name, kCommitsFile);
  const auto stamp = file.ok() ? (*file)->TakeStamp() : file.status();
  return stamp.ok() ? std::optional(*stamp) : std::nullopt;
}

absl::Status Store::CheckInPlace() const {
  JAGFEED_RETURN_IF_ERROR(log_.file().CheckInPlace());
  // A new file may get the inode number of one that was closed, but not of one
  // that is mapped.
  return tail_.checksums().CheckInPlace();
}

Store::Store(Tail tail, CommitLog log, const std::vector<Commit>& history,
             absl::StatusOr<std::shared_ptr<Mirror>> mirror,
             std::shared_ptr<Verifier> verifier)
    : verifier_(std::move(verifier)),
      tail_(std::move(tail)),
      mirror_(std::move(mirror)),
      log_(std::move(log)) {
  for (const Commit& commit : history) Remember(commit);
  snapshot_ = staged_snapshot_ = TakeSnapshot();
}

std::shared_ptr<const Snapshot> Store::snapshot() const {
  const std::lock_guard lock(mutex_);
  return snapshot_;
}

absl::StatusOr<Commit> Store::Push(
    absl::string_view push_id,
    absl::FunctionRef<absl::Status(Appender&)> write) {
  JAGFEED_ASSIGN_OR_RETURN(const auto leases, BeginChange());
  std::unique_lock lock(tail_mutex_);
  JAGFEED_ASSIGN_OR_RETURN(
      const Commit commit,
      Write(push_id.empty() ? Digest() : DigestOf(AsBytes(push_id)), write));
  JAGFEED_RETURN_IF_ERROR(Flush(std::move(lock)));
  return commit;
}

absl::Status Store::Seal() {
  JAGFEED_ASSIGN_OR_RETURN(const auto leases, BeginChange());
  std::unique_lock lock(tail_mutex_);
  if (!sealed_) {
    JAGFEED_RETURN_IF_ERROR(tail_.Release());
    if (const auto mirror = mirror_.value_or(nullptr))
      mirror->Trim(tail_.TakeSnapshot());
    sealed_ = true;
    Stage(tail_.rows());
  }
  return Flush(std::move(lock));
}

absl::Status Store::MoveTo(std::optional<Device> destination) {
  JAGFEED_ASSIGN_OR_RETURN(const auto leases, BeginChange());
  std::unique_lock lock(tail_mutex_);
  Device device = destination.value_or(device_);
  if (device == Device::Cuda()) device.ordinal = 0;
  if (device != device_ || !mirror_.ok()) {
    JAGFEED_ASSIGN_OR_RETURN(auto mirror, MirrorOn(device, tail_));
    mirror_ = std::move(mirror);
    if (sealed_ &&
        device == device_) {  // No commit, as the volume may be read-only.
      const std::lock_guard snapshot_lock(mutex_);
      snapshot_ = staged_snapshot_ = TakeSnapshot();
    } else {
      device_ = device;
      Stage(tail_.rows());
    }
  }
  return Flush(std::move(lock));
}

void Store::Close(absl::Status reason) {
  const std::lock_guard lock(mutex_);
  closed_ = std::move(reason);
}

absl::StatusOr<std::vector<File::Lease>> Store::BeginChange() const {
  JAGFEED_RETURN_IF_ERROR(CheckIndex());
  JAGFEED_ASSIGN_OR_RETURN(std::vector<File::Lease> leases, tail_.Lease());
  JAGFEED_ASSIGN_OR_RETURN(leases.emplace_back(), log_.file().Open());
  return leases;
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
  JAGFEED_ASSIGN_OR_RETURN(const std::shared_ptr<Mirror> mirror, mirror_);

  // Bytes past the last whole row do no harm, even if they cannot be freed.
  absl::Cleanup undo = [this] { tail_.Trim().IgnoreError(); };
  Appender appender(tail_);
  JAGFEED_RETURN_IF_ERROR(write(appender));
  JAGFEED_ASSIGN_OR_RETURN(const int64_t rows, appender.Finish());
  const int64_t first_row = tail_.rows();
  if (mirror != nullptr) {
    Snapshot grown = tail_.TakeSnapshot();
    grown.rows += rows;
    JAGFEED_RETURN_IF_ERROR(mirror->Upload(grown, first_row));
  }
  JAGFEED_RETURN_IF_ERROR(tail_.AddRows(rows));
  std::move(undo).Cancel();
  return rows > 0 ? Stage(first_row, push_id) : Commit{first_row, first_row};
}

Commit Store::Stage(int64_t first_row, Digest push_id) {
  std::shared_ptr<const Snapshot> snapshot = TakeSnapshot();
  index_sum_ += IndexSum(*snapshot, first_row, snapshot->rows);
  const uint64_t earlier = verifier_ ? verifier_->CheckIndex().value_or(0) : 0;
  const Commit commit = {first_row, tail_.rows(),
                         push_id,   sealed_,
                         device_,   IndexCheck(earlier + index_sum_)};
  Remember(commit);
  ++stages_;
  const std::lock_guard lock(mutex_);
  staged_.push_back(commit);
  staged_snapshot_.swap(snapshot);
  return commit;
}

std::shared_ptr<const Snapshot> Store::TakeSnapshot() const {
  auto snapshot = std::make_shared<Snapshot>(tail_.TakeSnapshot());
  snapshot->sealed = sealed_;
  snapshot->store_id = id_;
  snapshot->verifier = verifier_;
  snapshot->device = device_;
  snapshot->mirror = mirror_;
  return snapshot;
}

void Store::Remember(const Commit& commit) {
  sealed_ = commit.sealed;
  device_ = commit.device;
  if (commit.push_id == Digest()) return;
  pushes_.emplace(commit.push_id, commit);
  push_order_.push_back(commit.push_id);
  if (push_order_.size() > kRememberedPushes) {
    pushes_.erase(push_order_.front());
    push_order_.pop_front();
  }
}

absl::Status Store::Flush(std::unique_lock<std::mutex> tail_lock) {
  const int64_t awaited = stages_;
  tail_lock.unlock();
  const std::lock_guard log_lock(log_mutex_);
  if (flushed_ >= awaited) return absl::OkStatus();
  std::shared_ptr<const Snapshot> snapshot;  // Freed after unlocking.
  std::unique_lock lock(mutex_);
  JAGFEED_RETURN_IF_ERROR(closed_);
  const std::vector<Commit> commits = std::exchange(staged_, {});
  snapshot = staged_snapshot_;
  lock.unlock();

  const absl::Status status = sync_timing.Measure([&] {
    JAGFEED_RETURN_IF_ERROR(tail_.Sync());
    JAGFEED_RETURN_IF_ERROR(log_.Append(commits));
    // Writes to a file that was removed while it was open succeed, and are
    // lost.
    return CheckInPlace();
  });

  lock.lock();
  if (status.ok()) {
    flushed_ += std::ssize(commits);
    snapshot_.swap(snapshot);
  } else {
    // After a failed sync, nobody knows which bytes the disk has.
    closed_ = Within(status, "it takes no more rows until the server restarts");
  }
  return status;
}

}  // namespace jagfeed
