#ifndef JAGFEED_SERVER_LOGGING_H_
#define JAGFEED_SERVER_LOGGING_H_

#include <string>

namespace jagfeed::server {

// Logs to standard error, a line an event. Call it before gRPC starts.
void SetUpLogging(const std::string& level, bool json);

// In quotes, or null if it is not UTF-8.
std::string JsonString(const std::string& text);

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_LOGGING_H_
