#include "jagfeed/server/logging.h"

#include <cstdlib>
#include <memory>

#include "google/protobuf/util/json_util.h"
#include "google/protobuf/wrappers.pb.h"
#include "spdlog/pattern_formatter.h"
#include "spdlog/sinks/stdout_sinks.h"
#include "spdlog/spdlog.h"

namespace jagfeed::server {
namespace {

// The message, as a JSON string.
class JsonMessage final : public spdlog::custom_flag_formatter {
 public:
  void format(const spdlog::details::log_msg& message, const std::tm& /*time*/,
              spdlog::memory_buf_t& out) override {
    const std::string json =
        JsonString({message.payload.data(), message.payload.size()});
    out.append(json.data(), json.data() + json.size());
  }

  std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<JsonMessage>();
  }
};

}  // namespace

std::string JsonString(const std::string& text) {
  google::protobuf::StringValue value;
  value.set_value(text);
  std::string json;
  return google::protobuf::util::MessageToJsonString(value, &json).ok()
             ? json
             : "null";
}

void SetUpLogging(const std::string& level, bool json) {
  spdlog::set_default_logger(spdlog::stderr_logger_mt("jagfeed"));
  spdlog::set_level(spdlog::level::from_str(level));
  if (!json) return;
  auto formatter = std::make_unique<spdlog::pattern_formatter>(
      spdlog::pattern_time_type::utc);
  formatter->add_flag<JsonMessage>('*').set_pattern(
      R"({"time":"%Y-%m-%dT%T.%eZ","level":"%l","message":%*})");
  spdlog::set_formatter(std::move(formatter));
  // gRPC's own lines would not be JSON.
  setenv("GRPC_VERBOSITY", "NONE", /*replace=*/0);
}

}  // namespace jagfeed::server
