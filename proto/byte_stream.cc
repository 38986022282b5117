#include "jagfeed/proto/byte_stream.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "google/protobuf/io/coded_stream.h"
#include "jagfeed/core/base/status.h"

namespace jagfeed::wire {
namespace {

using google::protobuf::io::CodedOutputStream;

// Below this, a copy is cheaper than a slice of its own.
constexpr size_t kShortestReferenced = 4096;

// What comes before the data in a StreamRowsResponse of that much data.
grpc::Slice Framing(size_t data_bytes) {
  constexpr uint8_t kDataTag = (1 << 3) | 2;  // Field 1, length-delimited.
  std::array<uint8_t, 16> framing = {kDataTag};
  const uint8_t* end =
      CodedOutputStream::WriteVarint64ToArray(data_bytes, &framing[1]);
  return {framing.data(), static_cast<size_t>(end - framing.data())};
}

// A slice that holds `owner` for as long as gRPC needs the bytes.
template <typename Owner>
grpc::Slice Share(Bytes bytes, Owner owner) {
  return {const_cast<std::byte*>(bytes.data()), bytes.size(),
          [](void* held) { delete static_cast<Owner*>(held); },
          new Owner(std::move(owner))};
}

Bytes BytesOf(const grpc::Slice& slice) {
  return AsBytes(std::span(slice.begin(), slice.size()));
}

}  // namespace

void ByteWriter::Write(Bytes run) {
  pending_ += std::ssize(run);
  while (!run.empty()) {
    if (used_ == block_.size()) [[unlikely]] {
      CloseCopied();
      const absl::StatusOr<Buffer> block = Buffer::Allocate(message_bytes_);
      if (!block.ok()) return failure_.Update(block.status());
      block_ = Share(block->span(), *block);
      closed_ = used_ = 0;
    }
    const size_t size = std::min(run.size(), block_.size() - used_);
    std::memcpy(const_cast<uint8_t*>(block_.begin()) + used_, run.data(), size);
    used_ += size;
    run = run.subspan(size);
  }
}

void ByteWriter::WriteStored(Bytes run) {
  if (run.size() < kShortestReferenced) return Write(run);
  CloseCopied();
  slices_.push_back(Share(run, mappings_));
  pending_ += std::ssize(run);
}

void ByteWriter::CloseCopied() {
  if (used_ > closed_) slices_.push_back(block_.sub(closed_, used_));
  closed_ = used_;
}

absl::StatusOr<bool> ByteWriter::Take(grpc::ByteBuffer& message) {
  JAGFEED_RETURN_IF_ERROR(failure_);
  if (pending_ == 0) return false;
  CloseCopied();
  const int64_t size = std::min(pending_, message_bytes_);
  pending_ -= size;
  std::vector<grpc::Slice> taken = {Framing(size)};
  for (size_t left = size; left > 0; left -= taken.back().size()) {
    if (grpc::Slice& next = slices_.front(); next.size() > left) {
      taken.push_back(next.sub(0, left));
      next = next.sub(left, next.size());
    } else {
      taken.push_back(std::move(next));
      slices_.pop_front();
    }
  }
  message = grpc::ByteBuffer(taken.data(), taken.size());
  return true;
}

absl::StatusOr<bool> ByteReader::AtEnd() {
  while (unread_.empty()) {
    if (next_slice_ < slices_.size()) {
      unread_ = BytesOf(slices_[next_slice_++]);
      continue;
    }
    slices_.clear();
    next_slice_ = 0;
    grpc::ByteBuffer message;
    JAGFEED_ASSIGN_OR_RETURN(const bool received, receive_(message));
    if (!received) return true;
    JAGFEED_RETURN_IF_ERROR(FromGrpc(message.Dump(&slices_)));
    JAGFEED_RETURN_IF_ERROR(SkipFraming(message.Length()));
  }
  return false;
}

absl::Status ByteReader::SkipFraming(size_t message_bytes) {
  if (message_bytes == 0) return absl::OkStatus();
  // Only one framing suits a message of this size that has just the one field.
  size_t framing_bytes = 2;
  while (framing_bytes < message_bytes &&
         Framing(message_bytes - framing_bytes).size() > framing_bytes) {
    ++framing_bytes;
  }
  if (framing_bytes <= message_bytes) {
    std::vector<std::byte> framing(framing_bytes);
    JAGFEED_RETURN_IF_ERROR(Read(framing));
    if (std::ranges::equal(framing,
                           BytesOf(Framing(message_bytes - framing_bytes)))) {
      return absl::OkStatus();
    }
  }
  return MalformedReply("a message has more than its data");
}

absl::Status ByteReader::Read(int64_t size, ValueSink& sink) {
  while (size > 0) {
    if (unread_.empty()) {
      JAGFEED_ASSIGN_OR_RETURN(const bool ended, AtEnd());
      if (ended) return MalformedReply("it ends inside a step");
    }
    const int64_t run = std::min(size, std::ssize(unread_));
    sink.Write(unread_.first(run));
    unread_ = unread_.subspan(run);
    size -= run;
  }
  return absl::OkStatus();
}

absl::Status ByteReader::Read(std::span<std::byte> out) {
  CopyingSink sink(out);
  return Read(std::ssize(out), sink);
}

absl::Status MalformedReply(absl::string_view fault) {
  return absl::InternalError(
      absl::StrCat("the server's reply is malformed: ", fault));
}

}  // namespace jagfeed::wire
