#include "jagfeed/client/internal/mapper.h"

#include <poll.h>

#include <utility>
#include <vector>

#include "jagfeed/client/internal/link.h"
#include "jagfeed/core/base/status.h"
#include "jagfeed/core/store/file.h"
#include "jagfeed/proto/unix_socket.h"

namespace jagfeed::internal {
namespace {

absl::StatusOr<std::vector<cuda::Segment>> Redeem(
    const Descriptor& socket, const v1::ShareMemoryResponse& issued,
    const Interrupt& interrupt) {
  JAGFEED_RETURN_IF_ERROR(wire::Send(socket, {issued.ticket()}));
  const absl::Time deadline = absl::Now() + absl::Seconds(5);
  for (pollfd answer = {socket.get(), POLLIN, 0};
       poll(&answer, 1, absl::ToInt64Milliseconds(kInterruptInterval)) <= 0 &&
       absl::Now() < deadline;) {
    JAGFEED_RETURN_IF_ERROR(interrupt());
  }
  JAGFEED_ASSIGN_OR_RETURN(wire::Packet packet,
                           wire::Receive(socket, issued.sizes_size()));
  if (packet.text != issued.proof() || packet.descriptors.empty() ||
      std::ssize(packet.descriptors) != issued.sizes_size()) {
    return absl::PermissionDeniedError("the ticket was refused");
  }
  std::vector<cuda::Segment> segments;
  segments.reserve(issued.sizes_size());
  for (int i = 0; i < issued.sizes_size(); ++i) {
    segments.push_back({std::move(packet.descriptors[i]), issued.sizes(i)});
  }
  return segments;
}

Mapping Hold(std::shared_ptr<const std::byte> data, int64_t size,
             Memory memory) {
  const Region region = {Bytes(data.get(), size), memory};
  const auto held = std::make_shared<std::pair<Region, decltype(data)>>(
      region, std::move(data));
  return {held, &held->first};
}

absl::StatusOr<Mapping> MapFile(cuda::Segment segment) {
  const File file(std::move(segment.descriptor), "shared values");
  // Reading past its end would kill the process.
  JAGFEED_ASSIGN_OR_RETURN(const int64_t size, file.Size());
  if (segment.size < 1 || segment.size > size)
    return DataLoss("a shared file is too short");
  JAGFEED_ASSIGN_OR_RETURN(auto data, file.MapAlone(segment.size));
  return Hold(std::move(data), segment.size, Memory::kHost);
}

absl::StatusOr<Mapping> MapCopy(cuda::Gpu* gpu,
                                std::span<const cuda::Segment> segments) {
  JAGFEED_ASSIGN_OR_RETURN(auto data, gpu->Import(segments));
  int64_t size = 0;
  for (const cuda::Segment& segment : segments) size += segment.size;
  return Hold(std::move(data), size, Memory::kGpu);
}

}  // namespace

absl::StatusOr<Mapping> Mapper::Map(const v1::RowsHeader& header,
                                    const v1::Region& region, cuda::Gpu* gpu,
                                    const Interrupt& interrupt) {
  const Key key = {header.server(), region.store_id(), region.field(),
                   region.gpu_copy()};
  const auto covers = [&](const Mapping& mapping) {
    return mapping != nullptr && std::ssize(mapping->bytes) >= region.bytes();
  };
  std::unique_lock lock(mutex_);
  if (const auto it = mappings_.find(key); it != mappings_.end()) {
    if (Mapping mapping = it->second.lock(); covers(mapping)) return mapping;
  }
  lock.unlock();

  // The socket first, so that clients on other hosts take no tickets.
  const absl::StatusOr<Descriptor> socket = wire::ConnectTo(header.socket());
  if (!socket.ok()) {
    lock.lock();
    unreachable_server_ = header.server();
    return socket.status();
  }
  v1::ShareMemoryRequest request;
  *request.mutable_region() = region;
  v1::ShareMemoryResponse issued;
  JAGFEED_RETURN_IF_ERROR(link_.Ask("ShareMemory", request, issued, interrupt));
  JAGFEED_ASSIGN_OR_RETURN(auto segments, Redeem(*socket, issued, interrupt));
  JAGFEED_ASSIGN_OR_RETURN(Mapping mapping,
                           region.gpu_copy().empty()
                               ? MapFile(std::move(segments[0]))
                               : MapCopy(gpu, segments));
  if (!covers(mapping)) return DataLoss("the shared memory is too short");

  lock.lock();
  std::erase_if(mappings_,
                [](const auto& item) { return item.second.expired(); });
  mappings_[key] = mapping;
  return mapping;
}

void Mapper::Linger(std::vector<Mapping> mappings) {
  auto alarm = std::make_unique<grpc::Alarm>();
  alarm->Set(
      std::chrono::system_clock::now() + std::chrono::seconds(1),
      [held = std::move(mappings)](bool /*expired*/) mutable { held.clear(); });
  const std::lock_guard lock(mutex_);
  lingering_.swap(alarm);
}

std::string Mapper::unreachable_server() const {
  const std::lock_guard lock(mutex_);
  return unreachable_server_;
}

}  // namespace jagfeed::internal
