#ifndef JAGFEED_TESTS_CLIENT_SERVED_H_
#define JAGFEED_TESTS_CLIENT_SERVED_H_

#include <memory>
#include <optional>

#include "jagfeed/client/client.h"
#include "jagfeed/server/server.h"
#include "spdlog/spdlog.h"
#include "testing.h"

namespace jagfeed {

// A real server in this process, where the sanitizers watch it too.
class Served : public testing::Test {
 protected:
  std::unique_ptr<server::Server> Start() const {
    spdlog::set_level(spdlog::level::warn);
    return Must(server::Server::Start(
        {.listen = "unix:" + (folder_.path() / "socket").string(),
         .metrics_listen = "",
         .data_dir = folder_.path().string()}));
  }

  // With one field, "x".
  Dataset Make(const Lists& rows) const {
    Dataset dataset =
        Must(client_.Create(RandomId(), {{"x", DType::kInt32, {kVaries}}}));
    Must(dataset.Extend({{"x", MakeRagged(rows)}}));
    return dataset;
  }

  TemporaryFolder folder_;
  std::unique_ptr<server::Server> server_ = Start();
  Client client_ = Must(Client::Connect(server_->address()));
};

}  // namespace jagfeed

#endif  // JAGFEED_TESTS_CLIENT_SERVED_H_
