#include "jagfeed/core/store/manifest.h"

#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "jagfeed/core/base/hash.h"
#include "jagfeed/core/base/status.h"

namespace jagfeed {
namespace {

absl::StatusOr<Field> ParseField(absl::string_view line) {
  const std::vector<absl::string_view> words =
      absl::StrSplit(line, absl::MaxSplits(' ', 2));
  if (words.size() != 3) return InvalidArgument("too few words");
  JAGFEED_ASSIGN_OR_RETURN(const DType dtype, ParseDType(words[0]));
  JAGFEED_ASSIGN_OR_RETURN(Shape shape, Shape::Parse(words[1]));
  return Field{std::string(words[2]), dtype, std::move(shape)};
}

std::optional<ShardPart> ParsePart(absl::string_view line) {
  const std::vector<std::string> words = absl::StrSplit(line, ' ');
  ShardPart part = {words[0]};
  const bool valid =
      words.size() == 3 && absl::SimpleAtoi(words[1], &part.index) &&
      absl::SimpleAtoi(words[2], &part.count) && part.Check().ok();
  return valid ? std::optional(part) : std::nullopt;
}

}  // namespace

absl::StatusOr<Manifest> Manifest::Parse(absl::string_view text) {
  Manifest manifest;
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    if (absl::ConsumePrefix(&line, "jagfeed format ")) {
      if (int version = 0;
          absl::SimpleAtoi(line, &version) && version > kFormatVersion) {
        return FailedPrecondition("it is stored in format version ", version,
                                  ", and this server reads up to version ",
                                  kFormatVersion);
      }
    } else if (absl::ConsumePrefix(&line, "instance ")) {
      manifest.instance = std::string(line);
    } else if (absl::ConsumePrefix(&line, "part ")) {
      manifest.part = ParsePart(line);
    } else if (absl::ConsumePrefix(&line, "field ")) {
      if (auto field = ParseField(line); field.ok()) {
        manifest.schema.push_back(*std::move(field));
      }
    }
  }
  // Writing it out again checks every line, and the checksum.
  if (manifest.ToString() != text || !CheckSchema(manifest.schema).ok()) {
    return DataLoss("its manifest is damaged");
  }
  return manifest;
}

std::string Manifest::ToString() const {
  std::string text = absl::StrCat("jagfeed format ", part ? 2 : 1,
                                  "\ninstance ", instance, "\n");
  if (part) {
    absl::StrAppend(&text, "part ", part->load_id, " ", part->index, " ",
                    part->count, "\n");
  }
  for (const Field& field : schema) {
    absl::StrAppend(&text, ManifestLine(field), "\n");
  }
  absl::StrAppendFormat(&text, "checksum %016x\n", Hash(AsBytes(text)));
  return text;
}

std::string ManifestLine(const Field& field) {
  return absl::StrCat("field ", NameOf(field.dtype), " ",
                      field.shape.ToString(), " ", field.name);
}

}  // namespace jagfeed
