// Helpers for building and passing on absl::Status.

#ifndef JAGFEED_CORE_BASE_STATUS_H_
#define JAGFEED_CORE_BASE_STATUS_H_

#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

#define JAGFEED_RETURN_IF_ERROR(expression)                                \
  do {                                                                     \
    if (absl::Status failure = (expression); !failure.ok()) [[unlikely]] { \
      return failure;                                                      \
    }                                                                      \
  } while (false)

#define JAGFEED_ASSIGN_OR_RETURN(target, expression) \
  JAGFEED_ASSIGN_VIA(JAGFEED_JOIN(result_, __LINE__), target, expression)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define JAGFEED_ASSIGN_VIA(result, target, expression) \
  auto result = (expression);                          \
  if (!result.ok()) [[unlikely]] {                     \
    return std::move(result).status();                 \
  }                                                    \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
#define JAGFEED_JOIN(a, b) JAGFEED_JOIN_EXPANDED(a, b)
#define JAGFEED_JOIN_EXPANDED(a, b) a##b

namespace jagfeed {

// Each of these joins its arguments into the message.
[[gnu::cold]] absl::Status InvalidArgument(const auto&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}
[[gnu::cold]] absl::Status OutOfRange(const auto&... parts) {
  return absl::OutOfRangeError(absl::StrCat(parts...));
}
[[gnu::cold]] absl::Status NotFound(const auto&... parts) {
  return absl::NotFoundError(absl::StrCat(parts...));
}
[[gnu::cold]] absl::Status FailedPrecondition(const auto&... parts) {
  return absl::FailedPreconditionError(absl::StrCat(parts...));
}
[[gnu::cold]] absl::Status ResourceExhausted(const auto&... parts) {
  return absl::ResourceExhaustedError(absl::StrCat(parts...));
}
[[gnu::cold]] absl::Status DataLoss(const auto&... parts) {
  return absl::DataLossError(absl::StrCat(parts...));
}

// The status for an errno. It is never UNAVAILABLE, which to a client means a
// lost connection.
[[gnu::cold]] absl::Status SystemFailure(int error, const auto&... parts) {
  const absl::Status status =
      absl::ErrnoToStatus(error, absl::StrCat(parts...));
  return absl::IsUnavailable(status) ? absl::InternalError(status.message())
                                     : status;
}

// Marks a refusal that is likely to pass by itself, such as a lack of memory
// that other calls are using. The SDK waits and tries again.
absl::Status Transient(absl::Status status);
bool IsTransient(const absl::Status& status);

// Quotes a user's text for a message or a log line. The result is one line, has
// no character that controls a terminal, and is short enough for gRPC's
// trailers.
std::string Quoted(absl::string_view text);

// The same code and payloads, with another message.
absl::Status WithMessage(const absl::Status& status, absl::string_view message);

// Says where a failure happened: "<place>: <message>". OK stays OK.
absl::Status Within(absl::Status status, const auto&... place) {
  if (status.ok()) return status;
  return WithMessage(status, absl::StrCat(place..., ": ", status.message()));
}

inline absl::Status InField(absl::Status status, absl::string_view name) {
  return status.ok() ? status
                     : Within(std::move(status), "field ", Quoted(name));
}

inline absl::Status InDataset(absl::Status status, absl::string_view name) {
  return status.ok() ? status
                     : Within(std::move(status), "dataset ", Quoted(name));
}

}  // namespace jagfeed

#endif  // JAGFEED_CORE_BASE_STATUS_H_
