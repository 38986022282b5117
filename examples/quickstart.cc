// Pushes three rows and prints a shuffled epoch. Usage: quickstart [ADDRESS]

#include <cstdint>
#include <iostream>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "jagfeed/client/client.h"
#include "jagfeed/core/base/status.h"

namespace {

using jagfeed::DType;

absl::Status Run(const std::string& address) {
  JAGFEED_ASSIGN_OR_RETURN(const auto client,
                           jagfeed::Client::Connect(address));
  JAGFEED_ASSIGN_OR_RETURN(
      const auto dataset,
      client.Create("quickstart", {{"tokens", DType::kInt32, {-1}}}));

  const std::vector<int32_t> values = {5, 6, 7, 8, 9, 10};
  const jagfeed::Ragged rows = {
      .dtype = DType::kInt32,
      .shape = {3, -1},
      .extents = {2, 1, 3},
      .values = jagfeed::Buffer::Borrow(jagfeed::AsBytes(values))};
  JAGFEED_RETURN_IF_ERROR(dataset.Extend({{"tokens", rows}}).status());

  JAGFEED_ASSIGN_OR_RETURN(auto loader,
                           dataset.Batches({.batch_size = 2, .shuffle = true}));
  JAGFEED_ASSIGN_OR_RETURN(auto pass, loader.Begin());
  while (true) {
    JAGFEED_ASSIGN_OR_RETURN(const std::optional<jagfeed::Batch> batch,
                             pass.Next());
    if (!batch) return absl::OkStatus();
    const jagfeed::Tensor& tokens = batch->fields[0].values;
    std::cout << tokens.shape.ToString();
    for (const int32_t token : tokens.elements<int32_t>()) {
      std::cout << ' ' << token;
    }
    std::cout << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) {
  const auto address = argc > 1 ? argv[1] : jagfeed::Client::DefaultAddress();
  const absl::Status status = address.ok() ? Run(*address) : address.status();
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
