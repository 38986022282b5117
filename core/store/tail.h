#ifndef JAGFEED_CORE_STORE_TAIL_H_
#define JAGFEED_CORE_STORE_TAIL_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "jagfeed/core/store/append_file.h"
#include "jagfeed/core/store/snapshot.h"

namespace jagfeed {

// Space to set aside when a dataset is made, so that lack of it shows at once.
struct Reservation {
  // For each field.
  std::vector<int64_t> ValueBytes(const Schema& schema) const;

  int64_t rows = 0;
  int64_t bytes = 0;  // Of values, shared equally among the fields that vary.
};

struct FieldFiles {
  StoredField Read(const Field& field) const {
    return {field, values.mapping(), index.mapping()};
  }

  AppendFile values;
  AppendFile index;
};

// The files that hold a dataset's rows, as their one writer sees them: they may
// end with rows that are not committed. Sync and Lease may run beside other
// calls; the caller serialises the rest.
class Tail {
 public:
  using Opener = absl::FunctionRef<absl::StatusOr<std::shared_ptr<File>>(
      const std::string& name)>;

  static absl::StatusOr<Tail> Open(std::shared_ptr<const Manifest> manifest,
                                   Opener open);

  // Call one of these first: for new files, or for files with `rows` rows.
  absl::Status Initialize(Reservation reservation);
  absl::Status Recover(int64_t rows);

  // The whole rows so far.
  int64_t rows() const { return rows_; }
  const File& checksums() const { return fingerprints_.file(); }
  const Schema& schema() const { return manifest_->schema; }
  FieldFiles& field(int index) { return fields_[index]; }

  const FieldFiles& field(int index) const { return fields_[index]; }

  // Takes in `count` more rows, which every field's files already hold.
  absl::Status AddRows(int64_t count);
  // Cuts every file back to rows().
  absl::Status Trim();
  // The same, freeing what is reserved too.
  absl::Status Release();
  absl::Status Sync() const;
  // Opens all the files.
  absl::StatusOr<std::vector<File::Lease>> Lease() const;

  Snapshot TakeSnapshot() const;

 private:
  Tail() = default;

  std::shared_ptr<const Manifest> manifest_;
  std::vector<FieldFiles> fields_;
  AppendFile fingerprints_;
  int64_t rows_ = 0;
};

}  // namespace jagfeed

#endif  // JAGFEED_CORE_STORE_TAIL_H_
