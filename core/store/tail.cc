#include "jagfeed/core/store/tail.h"

#include <algorithm>
#include <array>
#include <utility>

#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/limits.h"
#include "jagfeed/core/base/status.h"

namespace jagfeed {
namespace {

int64_t FingerprintBytes(int64_t rows) {
  return (rows + 1) * int64_t{sizeof(uint64_t)};
}

}  // namespace

std::vector<int64_t> Reservation::ValueBytes(const Schema& schema) const {
  const auto varies = [](const Field& f) { return f.shape.varying_axes() > 0; };
  const int64_t varying = std::ranges::count_if(schema, varies);
  std::vector<int64_t> sizes(schema.size());
  std::ranges::transform(schema, sizes.begin(), [&](const Field& field) {
    return varies(field) ? bytes / varying
                         : SaturatingMultiply(rows, field.cell_bytes());
  });
  return sizes;
}

absl::StatusOr<Tail> Tail::Open(std::shared_ptr<const Manifest> manifest,
                                Opener open) {
  Tail tail;
  for (size_t i = 0; i < manifest->schema.size(); ++i) {
    JAGFEED_ASSIGN_OR_RETURN(auto values, open(absl::StrCat(i, ".values")));
    JAGFEED_ASSIGN_OR_RETURN(auto index, open(absl::StrCat(i, ".index")));
    tail.fields_.push_back(
        {AppendFile(std::move(values)), AppendFile(std::move(index))});
  }
  JAGFEED_ASSIGN_OR_RETURN(auto fingerprints, open("checksums"));
  tail.fingerprints_ = AppendFile(std::move(fingerprints));
  tail.manifest_ = std::move(manifest);
  return tail;
}

absl::Status Tail::Initialize(Reservation reservation) {
  if (reservation.rows < 0 || reservation.rows > kMaxViewRows ||
      reservation.bytes < 0) {
    return InvalidArgument("cannot reserve ", reservation.rows, " rows and ",
                           reservation.bytes, " bytes");
  }
  constexpr std::array<int64_t, 1> kZero = {0};
  const std::vector<int64_t> value_bytes = reservation.ValueBytes(schema());
  for (size_t i = 0; i < fields_.size(); ++i) {
    const Field& field = schema()[i];
    FieldFiles& files = fields_[i];
    JAGFEED_RETURN_IF_ERROR(files.values.Reserve(value_bytes[i]));
    if (field.shape.varying_axes() == 0) continue;
    JAGFEED_RETURN_IF_ERROR(
        files.index.Reserve(files.Read(field).IndexBytes(reservation.rows)));
    JAGFEED_RETURN_IF_ERROR(files.index.Append(AsBytes(kZero)));
  }
  JAGFEED_RETURN_IF_ERROR(
      fingerprints_.Reserve(FingerprintBytes(reservation.rows)));
  JAGFEED_RETURN_IF_ERROR(fingerprints_.Append(AsBytes(kZero)));
  return Sync();
}

absl::Status Tail::Recover(int64_t rows) {
  if (rows < 0 || rows > kMaxViewRows)
    return DataLoss("it claims ", rows, " rows");
  JAGFEED_RETURN_IF_ERROR(fingerprints_.Adopt(FingerprintBytes(rows)));
  for (size_t i = 0; i < fields_.size(); ++i) {
    const Field& field = schema()[i];
    FieldFiles& files = fields_[i];
    JAGFEED_RETURN_IF_ERROR(
        files.index.Adopt(files.Read(field).IndexBytes(rows)));
    JAGFEED_RETURN_IF_ERROR(files.values.Adopt(SaturatingMultiply(
        files.Read(field).CellsBefore(rows), field.cell_bytes())));
  }
  rows_ = rows;
  return absl::OkStatus();
}

absl::Status Tail::AddRows(int64_t count) {
  // In blocks, to bound the memory that it takes.
  constexpr int64_t kBlockRows = 1 << 16;
  const int64_t end = rows_ + count;
  for (Snapshot done = TakeSnapshot(); done.rows < end;) {
    const int64_t next = std::min(end, done.rows + kBlockRows);
    JAGFEED_RETURN_IF_ERROR(
        fingerprints_.Append(AsBytes(ContinueFingerprints(done, next))));
    done.rows = next;
    done.fingerprints = fingerprints_.mapping();
  }
  rows_ = end;
  return absl::OkStatus();
}

absl::Status Tail::Trim() {
  // Every file is rewound, even after one fails, to keep them in step.
  absl::Status status = fingerprints_.Rewind(FingerprintBytes(rows_));
  for (size_t i = 0; i < fields_.size(); ++i) {
    const StoredField stored = fields_[i].Read(schema()[i]);
    status.Update(fields_[i].values.Rewind(stored.ValueBytes(rows_)));
    status.Update(fields_[i].index.Rewind(stored.IndexBytes(rows_)));
  }
  return status;
}

absl::Status Tail::Release() {
  absl::Status status = fingerprints_.Reserve(0);
  for (FieldFiles& files : fields_) {
    status.Update(files.values.Reserve(0));
    status.Update(files.index.Reserve(0));
  }
  status.Update(Trim());
  return status;
}

absl::Status Tail::Sync() const {
  for (size_t i = 0; i < fields_.size(); ++i) {
    JAGFEED_RETURN_IF_ERROR(fields_[i].values.Sync());
    if (schema()[i].shape.varying_axes() > 0) {
      JAGFEED_RETURN_IF_ERROR(fields_[i].index.Sync());
    }
  }
  return fingerprints_.Sync();
}

absl::StatusOr<std::vector<File::Lease>> Tail::Lease() const {
  std::vector<File::Lease> leases;
  JAGFEED_ASSIGN_OR_RETURN(leases.emplace_back(), fingerprints_.file().Open());
  for (const FieldFiles& files : fields_) {
    JAGFEED_ASSIGN_OR_RETURN(leases.emplace_back(), files.values.file().Open());
    JAGFEED_ASSIGN_OR_RETURN(leases.emplace_back(), files.index.file().Open());
  }
  return leases;
}

Snapshot Tail::TakeSnapshot() const {
  Snapshot snapshot = {.manifest = manifest_,
                       .rows = rows_,
                       .fields = {},
                       .fingerprints = fingerprints_.mapping()};
  for (size_t i = 0; i < fields_.size(); ++i) {
    snapshot.fields.push_back(fields_[i].Read(schema()[i]));
  }
  return snapshot;
}

}  // namespace jagfeed
