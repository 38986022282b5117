#include "jagfeed/core/view/identity.h"

#include "jagfeed/core/store/manifest.h"
#include "jagfeed/core/store/snapshot.h"
#include "jagfeed/core/view/encoding.h"

namespace jagfeed {
namespace {

// Keeps sources of different kinds from having the same digest.
enum class Kind : uint8_t { kTable, kOutline, kJoin };

}  // namespace

Identity Identity::Of(const TableVersion& table) {
  Digest digest =
      Chain(Chain(Chain({}, Kind::kTable), table.rows), table.fingerprint);
  for (const Field& field : table.schema)
    digest = Chain(digest, DigestOf(AsBytes(ManifestLine(field))));
  return {table.fingerprint, table.fingerprint, digest};
}

Identity Identity::Of(const OutlineSpec& outline) {
  Identity identity = Of(outline.table);
  identity.digest = Chain(identity.digest, Kind::kOutline);
  for (const std::string& list : outline.extents)
    identity.digest = Chain(identity.digest, DigestOf(AsBytes(list)));
  return identity;
}

Identity Identity::Of(std::span<const Part> parts,
                      const std::optional<MixOptions>& mix, int64_t epoch) {
  Identity whole = {.digest = Chain({}, Kind::kJoin)};
  for (const Part& part : parts)
    whole.digest = Chain(whole.digest, part.identity.digest);
  const Digest draw = mix ? DigestOf(AsBytes(Encode(*mix))) : Digest();
  if (mix) whole.digest = Chain(Chain(whole.digest, draw), epoch);

  for (const auto member :
       {&Identity::fingerprint, &Identity::released_fingerprint}) {
    uint64_t& fingerprint = whole.*member;
    for (const Part& part : parts)
      fingerprint =
          JoinFingerprints(fingerprint, part.identity.*member, part.rows);
    if (!mix) continue;
    fingerprint = Mix(fingerprint, draw.low);
    // Unlike a plain join, a mix's draws depend on where each part ends.
    for (const Part& part : parts) fingerprint = Mix(fingerprint, part.rows);
  }
  return whole;
}

Identity Identity::After(const Operation& operation, int64_t epoch,
                         std::optional<uint64_t> spelling) const {
  const Digest own = DigestOf(AsBytes(Encode(operation)));
  const int64_t its_epoch = TraitsOf(operation).depends_on_epoch ? epoch : 0;
  return {Mix(fingerprint, own.low),
          Mix(released_fingerprint, spelling.value_or(own.low)),
          Chain(Chain(digest, own), its_epoch)};
}

}  // namespace jagfeed
