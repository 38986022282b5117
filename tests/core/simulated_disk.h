// A volume that can lose its power, or fail or hold any change.

#ifndef JAGFEED_TESTS_CORE_SIMULATED_DISK_H_
#define JAGFEED_TESTS_CORE_SIMULATED_DISK_H_

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "jagfeed/core/store/volume.h"
#include "testing.h"

namespace jagfeed {

// Holds one dataset. As with a page cache, readers see every change at once,
// and the disk is sure to have only those that came before a Sync.
class SimulatedDisk final : public Volume {
 public:
  enum class Action : uint8_t { kWrite, kTruncate, kSync };
  // Runs before each change, on its thread. An error takes the change's place.
  using Hook = std::function<absl::Status(Action, const std::string& file)>;
  using Image = std::map<std::string, std::string>;  // Contents, by file.

  explicit SimulatedDisk(const Image& image = {}) {
    for (const auto& [name, contents] : image) {
      const std::shared_ptr<File> file = Must(Create("", name));
      Must(file->Write(0, AsBytes(contents)));
      Must(file->Sync());
    }
  }

  // These two may not run beside a change.
  void set_hook(Hook hook) { *hook_ = std::move(hook); }
  // What a power cut might leave: each unsynced truncation, and each sector of
  // each unsynced write, is kept or dropped.
  Image Cut(Random& random) const {
    const int64_t kept_quarters = random.Between(0, 4);
    Image image;
    for (const auto& [name, file] : files_) {
      image[name] =
          file->Replay([&] { return random.Between(1, 4) <= kept_quarters; });
    }
    return image;
  }

  absl::StatusOr<std::vector<std::string>> List() override {
    return std::vector<std::string>{"test"};
  }
  absl::StatusOr<std::shared_ptr<File>> Open(const std::string& /*dataset*/,
                                             const std::string& file) override {
    if (!files_.contains(file)) return NotFound(file);
    return files_[file];
  }
  absl::StatusOr<std::shared_ptr<File>> Create(
      const std::string& /*dataset*/, const std::string& file) override {
    return files_[file] = std::make_shared<CachedFile>(file, hook_);
  }
  absl::Status Publish(const std::string& /*dataset*/) override { return {}; }
  absl::Status Abandon(const std::string& /*dataset*/) override { return {}; }
  absl::Status Remove(const std::string& /*dataset*/) override { return {}; }
  absl::Status Rename(const std::string& /*from*/,
                      const std::string& /*to*/) override {
    return {};
  }

 private:
  class CachedFile final : public File {
   public:
    CachedFile(const std::string& name, std::shared_ptr<const Hook> hook)
        : File(Descriptor(memfd_create(name.c_str(), MFD_CLOEXEC)), name),
          hook_(std::move(hook)) {}

    absl::Status Write(int64_t offset, Bytes bytes) override {
      constexpr int64_t kSector = 512;
      JAGFEED_RETURN_IF_ERROR(Ask(Action::kWrite));
      JAGFEED_RETURN_IF_ERROR(File::Write(offset, bytes));
      const std::lock_guard lock(mutex_);
      while (!bytes.empty()) {
        const int64_t size =
            std::min(std::ssize(bytes), kSector - offset % kSector);
        unsynced_.push_back(
            {offset,
             std::string(reinterpret_cast<const char*>(bytes.data()), size)});
        offset += size;
        bytes = bytes.subspan(size);
      }
      return absl::OkStatus();
    }

    absl::Status Truncate(int64_t size) override {
      JAGFEED_RETURN_IF_ERROR(Ask(Action::kTruncate));
      const std::lock_guard lock(mutex_);
      unsynced_.push_back({size, std::nullopt});
      return File::Truncate(size);
    }

    absl::Status Sync() override {
      JAGFEED_RETURN_IF_ERROR(Ask(Action::kSync));
      const std::lock_guard lock(mutex_);
      synced_ = Replay([] { return true; });
      unsynced_.clear();
      return absl::OkStatus();
    }

    std::string Replay(const std::function<bool()>& keep) const {
      std::string contents = synced_;
      for (const auto& [offset, bytes] : unsynced_) {
        if (!keep()) continue;
        if (!bytes || std::ssize(contents) < offset) contents.resize(offset);
        if (bytes) contents.replace(offset, bytes->size(), *bytes);
      }
      return contents;
    }

   private:
    struct Change {
      int64_t offset;
      std::optional<std::string> bytes;  // Without these, a truncation.
    };

    absl::Status Ask(Action action) const {
      return *hook_ ? (*hook_)(action, name()) : absl::OkStatus();
    }

    const std::shared_ptr<const Hook> hook_;
    std::mutex mutex_;  // Guards the members below.
    std::string synced_;
    std::vector<Change> unsynced_;
  };

  const std::shared_ptr<Hook> hook_ = std::make_shared<Hook>();
  std::map<std::string, std::shared_ptr<CachedFile>> files_;
};

}  // namespace jagfeed

#endif  // JAGFEED_TESTS_CORE_SIMULATED_DISK_H_
