#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "jagfeed/core/base/arithmetic.h"
#include "jagfeed/core/base/memory_budget.h"
#include "jagfeed/core/base/parallel.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/store/volume.h"

namespace jagfeed {
namespace {

// An anonymous file that pays for its bytes before it has them.
class MemoryFile final : public File {
 public:
  MemoryFile(Descriptor descriptor, std::string name,
             std::shared_ptr<MemoryBudget> budget)
      : File(std::move(descriptor), std::move(name)),
        budget_(std::move(budget)) {}
  ~MemoryFile() override { budget_->Refund(charged_); }

  absl::Status Write(int64_t offset, Bytes bytes) override {
    const int64_t end = offset + std::ssize(bytes);
    JAGFEED_RETURN_IF_ERROR(ChargeUpTo(end));
    while (huge_from_ < end) AddHugePages();
    return File::Write(offset, bytes);
  }

  absl::Status Sync() override { return absl::OkStatus(); }

  absl::Status Truncate(int64_t size) override {
    JAGFEED_RETURN_IF_ERROR(File::Truncate(size));
    budget_->Refund(std::exchange(charged_, size) - size);
    huge_from_ = std::max(kSmallPagesBytes, RoundUp(size, kHugePage));
    return absl::OkStatus();
  }

  absl::Status Reserve(int64_t size) override { return ChargeUpTo(size); }

 private:
  // So that a small file wastes little.
  static constexpr int64_t kSmallPagesBytes = 2 * kHugePage;

  // Several at a time, on several threads, because a virtual machine may take
  // milliseconds over each. If it fails, small pages do.
  void AddHugePages() {
    const int64_t count =
        std::clamp<int64_t>(huge_from_ / kSmallPagesBytes / 4, 1, 4) * 2;
    const int64_t first =
        std::exchange(huge_from_, huge_from_ + count * kHugePage);
    // Near the limit, the room that this takes ahead may be needed for rows.
    if (budget_->used() + count * kHugePage > budget_->limit() / 4 * 3 ||
        !ChargeUpTo(huge_from_).ok())
      return;
    ParallelFor(count, [&](int64_t page) {
      return AddHugePage(first + page * kHugePage);
    }).IgnoreError();
  }

  // Writing to a huge page is five times as fast, and faulting it into a
  // trainer thirty. Most systems give memory files none, unless asked in this
  // way, which Linux has had since 6.1.
  absl::Status AddHugePage(int64_t offset) {
    constexpr int kCollapse = 25;  // MADV_COLLAPSE.
    JAGFEED_RETURN_IF_ERROR(
        File::Write(offset + kHugePage - 1, std::array<std::byte, 1>{}));
    JAGFEED_ASSIGN_OR_RETURN(const auto page, MapAlone(kHugePage, offset));
    madvise(const_cast<std::byte*>(page.get()), kHugePage, kCollapse);
    return absl::OkStatus();
  }

  absl::Status ChargeUpTo(int64_t size) {
    if (size <= charged_) return absl::OkStatus();
    JAGFEED_RETURN_IF_ERROR(budget_->Charge(size - charged_));
    charged_ = size;
    return absl::OkStatus();
  }

  const std::shared_ptr<MemoryBudget> budget_;
  int64_t charged_ = 0;
  int64_t huge_from_ = kSmallPagesBytes;  // Nothing is written from here on.
};

// Its files have no names: each lasts as long as someone holds it.
class MemoryVolume final : public Volume {
 public:
  explicit MemoryVolume(int64_t limit)
      : budget_(std::make_shared<MemoryBudget>("datasets", limit)) {}

  absl::StatusOr<std::vector<std::string>> List() override {
    return std::vector<std::string>();
  }

  absl::StatusOr<std::shared_ptr<File>> Open(const std::string& /*dataset*/,
                                             const std::string& file) override {
    return NotFound("memory file ", file, " cannot be opened again");
  }

  absl::StatusOr<std::shared_ptr<File>> Create(
      const std::string& /*dataset*/, const std::string& file) override {
    Descriptor descriptor(memfd_create(file.c_str(), MFD_CLOEXEC));
    if (!descriptor.valid())
      return SystemFailure(errno, "cannot create ", file);
    // These files have no name to be opened by again, so they stay open.
    if (descriptor.IsInLast(4)) {
      return ResourceExhausted(
          "datasets in memory may use three quarters of the server's "
          "descriptors; raise `ulimit -n`, or use a data directory");
    }
    return std::make_shared<MemoryFile>(std::move(descriptor), file, budget_);
  }

  absl::Status Publish(const std::string& /*dataset*/) override { return {}; }
  absl::Status Abandon(const std::string& /*dataset*/) override { return {}; }
  absl::Status Remove(const std::string& /*dataset*/) override { return {}; }
  absl::Status Rename(const std::string& /*from*/,
                      const std::string& /*to*/) override {
    return {};
  }

 private:
  const std::shared_ptr<MemoryBudget> budget_;
};

}  // namespace

std::unique_ptr<Volume> NewMemoryVolume(int64_t limit) {
  return std::make_unique<MemoryVolume>(limit);
}

}  // namespace jagfeed
