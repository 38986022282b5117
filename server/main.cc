#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <iostream>
#include <string>

#include "CLI/CLI.hpp"
#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/proto/address.h"
#include "jagfeed/server/listener.h"
#include "jagfeed/server/logging.h"
#include "jagfeed/server/server.h"
#include "spdlog/spdlog.h"

namespace jagfeed::server {
namespace {

struct Flags {
  ServerOptions server;
  std::string log_level = "info";
  std::string log_format = "text";
  pid_t parent_pid = 0;
  bool check_health = false;
};

void DefineFlags(CLI::App& app, Flags& flags) {
  ServerOptions& server = flags.server;
  app.option_defaults()->always_capture_default();
  app.add_option("--listen", server.listen,
                 "HOST:PORT or unix:PATH for gRPC. By default, a socket that "
                 "only this user can reach");
  app.add_option_function<std::string>(
      "--metrics-listen",
      [&server](const std::string& text) { server.metrics_listen = text; },
      "HOST:PORT for /metrics, by default 127.0.0.1:7456; empty for none");
  app.add_option(
      "--share-socket", server.share_socket,
      "A path through which other containers on this host can map datasets");
  app.add_option("--data-dir", server.data_dir,
                 "Where datasets are kept, by default ./jagfeed-data");
  app.add_flag("--in-memory", server.in_memory, "Keep nothing on disk");
  app.add_flag(
      "--read-only", server.read_only,
      "Serve the sealed datasets there as a replica, and write nothing");
  app.add_option("--memory-limit", server.memory_limit,
                 "For datasets in memory, such as 8GiB; 0 is 70% of the total")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true));
  app.add_option("--working-memory", server.working_memory,
                 "For plans, views and batches; 0 is 20% of the total")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true));
  app.add_option("--tls-cert", server.tls_cert,
                 "The server's certificate chain, in PEM");
  app.add_option("--tls-key", server.tls_key, "Its key");
  app.add_option("--tls-client-ca", server.tls_client_ca,
                 "Require a certificate from this authority of every client");
  app.add_option("--write-token-file,--token-file", server.token_file,
                 "Read-write tokens, one a line");
  app.add_option("--read-token-file", server.read_token_file,
                 "Read-only tokens");
  app.add_flag("--insecure", server.insecure,
               "Allow listening beyond loopback without both encryption and "
               "authentication");
  app.add_flag(
      "--metrics-public", server.metrics_public,
      "Allow only the metrics to do so, and name the datasets in them");
  app.add_option("--max-streams", server.max_streams,
                 "Reading calls in progress at once")
      ->check(CLI::PositiveNumber);
  app.add_option("--push-timeout", server.push_timeout_seconds,
                 "Seconds that a push may stall before it is cancelled")
      ->check(CLI::Range(0.001, 86400.0));
  app.add_option(
         "--draft-timeout", server.draft_timeout_seconds,
         "Seconds that an unfinished load may idle before it is dropped")
      ->check(CLI::PositiveNumber);
  app.add_option("--log-level", flags.log_level, "The least that is logged")
      ->check(CLI::IsMember({"info", "warning", "error"}));
  app.add_option("--log-format", flags.log_format, "How each line is written")
      ->check(CLI::IsMember({"text", "json"}));
  app.add_option("--parent-pid", flags.parent_pid,
                 "Stop when this process is no longer the parent");
  for (CLI::Option* option : app.get_options()) {
    if (option == app.get_help_ptr()) continue;
    option->envname(
        "JAGFEED_" +
        absl::StrReplaceAll(absl::AsciiStrToUpper(option->get_single_name()),
                            {{"-", "_"}}));
  }
  app.add_flag(
      "--check-health", flags.check_health,
      "Only ask whether the server at --listen answers, and exit with 0 or 1");
  app.set_version_flag("--version", JAGFEED_VERSION);
}

// These are checked by value, so that a variable such as
// JAGFEED_IN_MEMORY=false passes.
absl::Status CheckFlags(const ServerOptions& server) {
  if (server.in_memory && !server.data_dir.empty())
    return InvalidArgument("--in-memory excludes --data-dir");
  if (server.in_memory && server.read_only)
    return InvalidArgument("--in-memory excludes --read-only");
  // A deployment that relies on the variable's old meaning must not start open
  // to all.
  const char* clients_token = std::getenv("JAGFEED_TOKEN_FILE");
  if (clients_token == nullptr || *clients_token == 0 ||
      server.listen.empty() || !server.token_file.empty())
    return absl::OkStatus();
  constexpr const char* kUnread =
      "JAGFEED_TOKEN_FILE is a client's token, and the server does not read "
      "it; give the server its writers' tokens in JAGFEED_WRITE_TOKEN_FILE";
  if (server.read_token_file.empty())
    return InvalidArgument(kUnread, ", or unset it to run with no tokens");
  spdlog::warn("no token may write: {}", kUnread);
  return absl::OkStatus();
}

absl::Status CheckHealthOf(const ServerOptions& server) {
  JAGFEED_ASSIGN_OR_RETURN(
      const std::string listen,
      server.listen.empty() ? wire::Address::Default() : server.listen);
  return CheckHealth(listen);
}

// Each connection takes a descriptor, and so does each file of a dataset in
// memory.
void RaiseFileLimit() {
  rlimit limit = {};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

int ExitCode(const absl::Status& status) {
  if (status.ok()) return EXIT_SUCCESS;
  spdlog::error("{}", std::string(status.message()));
  return EXIT_FAILURE;
}

int Run(const Flags& flags) {
  SetUpLogging(flags.log_level, flags.log_format == "json");
  if (flags.check_health) return ExitCode(CheckHealthOf(flags.server));
  if (const absl::Status status = CheckFlags(flags.server); !status.ok())
    return ExitCode(status);
  RaiseFileLimit();
  // These become errors of the call that caused them.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // Blocked before any thread starts, so that only the wait below sees them.
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGTERM);
  sigaddset(&stop_signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);

  const auto server = Server::Start(flags.server);
  if (!server.ok()) return ExitCode(server.status());
  // The only line on standard output. jagfeed.serve() waits for it.
  const std::string metrics = (*server)->metrics_address();
  const std::string address = (*server)->address();
  if (flags.log_format == "json") {
    std::cout << R"({"metrics_address": )" << JsonString(metrics)
              << R"(, "address": )" << JsonString(address) << "}\n";
  } else {
    std::cout << "metrics on " << metrics << ", listening on " << address
              << '\n';
  }
  std::cout.flush();

  const timespec interval = {.tv_sec = 0, .tv_nsec = 200'000'000};
  while (sigtimedwait(&stop_signals, nullptr, &interval) < 0 &&
         (flags.parent_pid == 0 || getppid() == flags.parent_pid)) {
  }
  spdlog::info("stopping");
  // All that was acknowledged is on disk, so nothing is worth a long wait: not
  // a thread that is stuck on the disk, nor one that checks a large index.
  std::signal(SIGALRM, [](int /*signal*/) { _exit(EXIT_SUCCESS); });
  alarm(1);
  (*server)->Stop();
  std::quick_exit(EXIT_SUCCESS);
}

}  // namespace
}  // namespace jagfeed::server

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  CLI::App app("Holds ragged tensor datasets and feeds them to trainers.");
  jagfeed::server::Flags flags;
  jagfeed::server::DefineFlags(app, flags);
  CLI11_PARSE(app, argc, argv);
  return jagfeed::server::Run(flags);
}
