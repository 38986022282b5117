// Times one verb of the C++ SDK on the dataset "bench", for verbs.py, which has
// the same jobs in Python. Prints the median seconds.
//
// Usage: verbs ADDRESS shared_memory|grpc VERB

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <iostream>
#include <limits>
#include <string>
#include <vector>

#include "jagfeed/client/client.h"
#include "jagfeed/core/base/status.h"

namespace jagfeed {
namespace {

constexpr int kRounds = 7;
constexpr int64_t kBatch = 64;
constexpr int64_t kPacks = 32;
constexpr int64_t kPackLength = 512;
constexpr int64_t kHead = 16;
constexpr int64_t kShort = 200;
constexpr int64_t kEnd = 2;

PlanOptions Shuffled(int64_t batch_size, uint64_t seed = 0) {
  return {.batch_size = batch_size, .shuffle = true, .seed = seed};
}

// Its argument is new to the server, whose cache must not have the answer.
using Job = std::function<absl::Status(uint64_t seed)>;

absl::Status Take(Loader& loader, int64_t batches) {
  JAGFEED_ASSIGN_OR_RETURN(auto pass, loader.Begin());
  for (int64_t i = 0; i < batches; ++i) {
    JAGFEED_ASSIGN_OR_RETURN(const auto batch, pass.Next());
    if (!batch) break;
  }
  return absl::OkStatus();
}

Job Epoch(const View& view, int64_t size, const CollateOptions& collate = {}) {
  return [=](uint64_t seed) -> absl::Status {
    JAGFEED_ASSIGN_OR_RETURN(auto loader,
                             view.Batches(Shuffled(size, seed), collate));
    return Take(loader, std::numeric_limits<int64_t>::max());
  };
}

absl::StatusOr<Job> Push(const Client& client, const View& view) {
  JAGFEED_ASSIGN_OR_RETURN(const Ragged rows, view.Slice("x", ":"));
  return [=](uint64_t) -> absl::Status {
    client.Drop("pushed").IgnoreError();  // At first there is none.
    JAGFEED_ASSIGN_OR_RETURN(const auto dataset,
                             client.Create("pushed", view.schema()));
    JAGFEED_RETURN_IF_ERROR(dataset.Extend({{"x", rows}}).status());
    return dataset.Seal();
  };
}

absl::StatusOr<Job> Resume(const View& view) {
  JAGFEED_ASSIGN_OR_RETURN(auto halfway, view.Batches(Shuffled(kBatch)));
  JAGFEED_ASSIGN_OR_RETURN(const int64_t steps, halfway.Steps());
  JAGFEED_RETURN_IF_ERROR(Take(halfway, steps / 2));
  return [view, state = halfway.state()](uint64_t) -> absl::Status {
    JAGFEED_ASSIGN_OR_RETURN(auto loader, view.Batches(Shuffled(kBatch)));
    JAGFEED_RETURN_IF_ERROR(loader.Resume(state));
    return Take(loader, 1);
  };
}

absl::StatusOr<Job> MakeJob(const Client& client, const std::string& verb) {
  JAGFEED_ASSIGN_OR_RETURN(const View view, client.Open("bench"));
  JAGFEED_ASSIGN_OR_RETURN(const int64_t rows, view.Size());
  if (verb == "push") return Push(client, view);
  if (verb == "get") {
    return [=](uint64_t) { return view.Get(rows / 2).status(); };
  }
  if (verb == "batch") {
    std::vector<int64_t> spread(kBatch);
    for (int64_t i = 0; i < kBatch; ++i) spread[i] = i * (rows / kBatch);
    return [=](uint64_t) { return view.GetBatch(spread).status(); };
  }
  if (verb == "shuffle") {
    return [=](uint64_t seed) -> absl::Status {
      JAGFEED_ASSIGN_OR_RETURN(const View shuffled, view.Shuffle(seed));
      return shuffled.RowIds().status();
    };
  }
  if (verb == "slice") {
    const Subscript heads = {Index::Range({}, {}), Index::Range({}, kHead)};
    return [=](uint64_t) { return view.Slice("x", heads).status(); };
  }
  if (verb == "filter") {
    // A view that is one row shorter each time takes the place of a seed.
    return [=, first = int64_t{0}](uint64_t) mutable -> absl::Status {
      JAGFEED_ASSIGN_OR_RETURN(const View rest,
                               view.Range(Index::Range(++first, rows)));
      return rest.Filter(Length(Col("x")) <= kShort).status();
    };
  }
  if (verb == "transform") {
    const Expression x =
        Col("x")[{Index::Range({}, kShort)}].Append({kEnd}).Cast(DType::kInt64);
    JAGFEED_ASSIGN_OR_RETURN(const View changed, view.Transform({{"x", x}}));
    return Epoch(changed, kBatch);
  }
  if (verb == "padded") return Epoch(view, kBatch);
  if (verb == "ragged") return Epoch(view, kBatch, {.layout = Layout::kRagged});
  if (verb == "packed") {
    return Epoch(view, kPacks,
                 {.layout = Layout::kPacked, .pack_length = kPackLength});
  }
  if (verb == "resume") return Resume(view);
  return absl::InvalidArgumentError("no such verb: " + verb);
}

absl::Status Run(const std::string& address, const std::string& transport,
                 const std::string& verb) {
  JAGFEED_ASSIGN_OR_RETURN(
      const auto client,
      Client::Connect(address, {.shared_memory = transport != "grpc"}));
  JAGFEED_ASSIGN_OR_RETURN(const Job job, MakeJob(client, verb));
  uint64_t seed = static_cast<uint64_t>(getpid()) << 32;
  JAGFEED_RETURN_IF_ERROR(job(seed));  // A warm-up.
  std::vector<std::chrono::duration<double>> times(kRounds);
  for (auto& time : times) {
    const auto start = std::chrono::steady_clock::now();
    JAGFEED_RETURN_IF_ERROR(job(++seed));
    time = std::chrono::steady_clock::now() - start;
  }
  std::ranges::sort(times);
  std::cout << times[kRounds / 2].count() << '\n';
  return absl::OkStatus();
}

}  // namespace
}  // namespace jagfeed

int main(int argc, char** argv) {
  const absl::Status status =
      argc == 4 ? jagfeed::Run(argv[1], argv[2], argv[3])
                : absl::InvalidArgumentError("pass ADDRESS TRANSPORT VERB");
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
