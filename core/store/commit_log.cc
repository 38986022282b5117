#include "jagfeed/core/store/commit_log.h"

#include <algorithm>
#include <array>

#include "jagfeed/core/base/status.h"

namespace jagfeed {
namespace {

// The file is an array of slots: the header, and then the records. A slot's
// last word is a checksum of the others and of its place in the file.
using Slot = std::array<uint64_t, 6>;
constexpr int64_t kSlotBytes = sizeof(Slot);

uint64_t Checksum(const Slot& slot, int64_t place) {
  return Mix(Hash(AsBytes(std::span(slot).first(slot.size() - 1))), place);
}

Slot WithChecksum(Slot slot, int64_t place) {
  slot.back() = Checksum(slot, place);
  return slot;
}

Slot Encode(const Commit& commit) {
  const uint64_t gpu = commit.device.is_gpu ? commit.device.ordinal + 1 : 0;
  return {
      static_cast<uint64_t>(commit.first_row),
      static_cast<uint64_t>(commit.end_row), commit.push_id.low,
      commit.push_id.high,
      uint64_t{commit.index_check} << 32 | gpu << 1 | (commit.sealed ? 1 : 0)};
}

Commit Decode(const Slot& slot) {
  const auto gpu = static_cast<int>(static_cast<uint32_t>(slot[4]) / 2);
  return {.first_row = static_cast<int64_t>(slot[0]),
          .end_row = static_cast<int64_t>(slot[1]),
          .push_id = {.low = slot[2], .high = slot[3]},
          .sealed = slot[4] % 2 == 1,
          .device = gpu == 0 ? Device() : Device::Cuda(gpu - 1),
          .index_check = static_cast<uint32_t>(slot[4] >> 32)};
}

}  // namespace

absl::Status CommitLog::Initialize() {
  JAGFEED_RETURN_IF_ERROR(WriteHeader());
  return file_->Sync();
}

absl::StatusOr<std::vector<Commit>> CommitLog::Recover(int64_t count) {
  JAGFEED_ASSIGN_OR_RETURN(const int64_t size, file_->Size());
  if (size < kSlotBytes) return DataLoss("its commit log has no header");
  JAGFEED_ASSIGN_OR_RETURN(const auto mapping, file_->Map(size));
  const std::span slots(reinterpret_cast<const Slot*>(mapping.get()),
                        size / kSlotBytes);
  const auto intact = [slots](int64_t place) {
    return place < std::ssize(slots) &&
           slots[place].back() == Checksum(slots[place], place);
  };

  // The header is rewritten only when every record is synced. So if a crash
  // tore it, all of them must be there.
  const int64_t synced =
      intact(0) ? static_cast<int64_t>(slots[0][0]) : std::ssize(slots) - 1;
  std::vector<Commit> commits;
  records_ = std::max<int64_t>(0, synced - count);
  while (intact(records_ + 1)) commits.push_back(Decode(slots[++records_]));
  if (records_ < synced) {
    return DataLoss("commit ", records_ + 1, " of ", synced,
                    " is damaged or missing");
  }
  if (size > (records_ + 1) * kSlotBytes) {
    JAGFEED_RETURN_IF_ERROR(file_->Truncate((records_ + 1) * kSlotBytes));
  }
  // A killed process may have left records in the page cache only, and from
  // now on readers rely on them.
  JAGFEED_RETURN_IF_ERROR(file_->Sync());
  return commits;
}

absl::Status CommitLog::Append(std::span<const Commit> commits) {
  std::vector<Slot> slots;
  for (const Commit& commit : commits) {
    slots.push_back(
        WithChecksum(Encode(commit), records_ + 1 + std::ssize(slots)));
  }
  JAGFEED_RETURN_IF_ERROR(
      file_->Write((records_ + 1) * kSlotBytes, AsBytes(slots)));
  JAGFEED_RETURN_IF_ERROR(file_->Sync());
  records_ += std::ssize(slots);
  // The header may lag, so it needs no sync, and its failure loses nothing.
  WriteHeader().IgnoreError();
  return absl::OkStatus();
}

absl::Status CommitLog::WriteHeader() {
  const Slot header = WithChecksum({static_cast<uint64_t>(records_)}, 0);
  return file_->Write(0, AsBytes(header));
}

}  // namespace jagfeed
