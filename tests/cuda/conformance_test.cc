// Every back end must give the bytes that the host's collate does over gRPC,
// which tests/python compares with NumPy.

#include <algorithm>
#include <ostream>

#include "cuda/gpus.h"

namespace jagfeed {
namespace {

struct BackEnd {
  const char* name;
  Device dataset;
  Device batches;
  Transport transport;
};

void PrintTo(const BackEnd& back_end, std::ostream* out) {
  *out << back_end.name;
}

DType RandomDType(Random& random) {
  return static_cast<DType>(random.Between(1, 13));
}

// Mostly short rows, and now and then some that span several tiles. The values
// are small numbers or else any bits at all, NaNs and subnormals included.
Ragged RandomColumn(Random& random, const Field& field, int64_t rows) {
  const int64_t longest = field.shape.varying_axes() > 1 ? 9
                          : random.Between(0, 9) == 0    ? 3000
                                                         : 40;
  const bool wild = random.Between(0, 2) == 0;
  RaggedBuilder builder(field);
  for (int64_t row = 0; row < rows; ++row) {
    Shape shape = field.shape;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] == kVaries) shape[axis] = random.Between(0, longest);
    }
    std::vector<int64_t> numbers(shape.CellElements());
    const bool boolean = field.dtype == DType::kBool;
    for (int64_t& number : numbers) {
      number = wild ? static_cast<int64_t>(random.Bits())
                    : random.Between(0, boolean ? 1 : 60);
    }
    Must(wild ? builder.Add(field.dtype,
                            AsBytes(numbers).first(numbers.size() *
                                                   SizeOf(field.dtype)))
              : builder.Add(DType::kInt64, AsBytes(numbers)));
    Must(builder.EndRow(shape));
  }
  return std::move(builder).Finish();
}

Field RandomField(Random& random, const std::string& name) {
  Field field = {name, RandomDType(random)};
  for (int64_t axis = 0, rank = random.Between(0, 3); axis < rank; ++axis) {
    field.shape.Append(random.Between(0, axis == 0 ? 9 : 0) > 0 ||
                               random.Between(0, 2) == 0
                           ? kVaries
                           : random.Between(1, 5));
  }
  return field;
}

Expression RandomStep(Random& random, const Expression& x, int rank) {
  const auto bound = [&]() -> std::optional<int64_t> {
    if (random.Between(0, 1) == 0) return std::nullopt;
    return random.Between(-12, 12);
  };
  switch (random.Between(rank == 0 ? 5 : 0, 8)) {
    case 0: return x.Prepend({1, 0}).Append({1});
    case 1: return x.RandomCrop({random.Between(0, 30)}, random.Bits());
    case 2:
    case 3:
    case 4: {
      constexpr std::array<int64_t, 6> kSteps = {1, 1, 1, -1, 2, -3};
      Subscript subscript;
      for (int64_t axes = random.Between(1, rank); axes > 0; --axes) {
        const auto begin = bound();
        const auto end = bound();
        subscript.push_back(
            Index::Range(begin, end, kSteps[random.Between(0, 5)]));
      }
      return x[subscript];
    }
    case 5:
    case 6: return x.Cast(RandomDType(random));
    default: {
      const auto kind = static_cast<Arithmetic::Kind>(random.Between(0, 4));
      const int64_t operand = random.Between(-3, 3);
      return x.Compute(
          kind, random.Between(0, 1) ? Scalar(operand) : Scalar(operand / 3.0));
    }
  }
}

// An operation that does not suit the view is left out.
View RandomView(Random& random, View view) {
  for (int64_t count = random.Between(0, 4); count > 0; --count) {
    const Field field =
        view.schema()[random.Between(0, std::ssize(view.schema()) - 1)];
    const int64_t kind = random.Between(0, 11);
    const int64_t length = random.Between(1, 50);
    view =
        (kind == 0   ? view.Chunk(length)
         : kind == 1 ? view.Windows(length)
         : kind == 2
             ? Concat({view, Must(view.Shuffle(1))})
             : view.Transform({{field.name, RandomStep(random, Col(field.name),
                                                       field.shape.rank())}}))
            .value_or(view);
  }
  return view;
}

CollateOptions RandomOptions(Random& random) {
  const int64_t layout = random.Between(0, 4);
  if (layout == 0) return {.layout = Layout::kRagged};
  if (layout == 1) {
    return {.layout = Layout::kPacked,
            .padding = {.value = 1},
            .pack_length = random.Between(45, 130)};
  }
  return {.padding = {
              .value = random.Between(0, 1),
              .multiple_of = random.Between(1, 5),
              .side = random.Between(0, 1) ? PadSide::kLeft : PadSide::kRight}};
}

struct Outcome {
  std::vector<Batch> batches;
  absl::Status status;
};

Outcome ReadAll(Loader& loader) {
  Outcome outcome;
  for (Loader::Pass pass = Must(loader.Begin());;) {
    absl::StatusOr<std::optional<Batch>> next = pass.Next();
    outcome.status = next.status();
    if (!next.value_or(std::nullopt)) return outcome;
    outcome.batches.push_back(
        **std::move(next));  // NOLINT(bugprone-unchecked-optional-access)
  }
}

void ExpectSame(const Tensor& actual, const Tensor& expected, Device device) {
  ASSERT_EQ(actual.gpu ? actual.gpu->device() : Device(), device);
  ASSERT_EQ(actual.dtype, expected.dtype);
  ASSERT_EQ(actual.shape, expected.shape);
  const Tensor copy = Must(actual.ToHost());
  const auto [differs, theirs] =
      std::ranges::mismatch(copy.buffer.span(), expected.buffer.span());
  ASSERT_EQ(differs - copy.buffer.span().begin(), expected.buffer.size());
}

void ExpectSame(const Batch& actual, const Batch& expected, Device device,
                Mark mark) {
  ASSERT_EQ(actual.row_ids, expected.row_ids);
  for (size_t i = 0; i < expected.fields.size(); ++i) {
    ExpectSame(actual.fields[i].values, expected.fields[i].values, device);
    ExpectSame(Must(actual.fields[i].Make(mark)),
               Must(expected.fields[i].Make(mark)), device);
  }
}

class ConformanceTest : public Served,
                        public testing::WithParamInterface<BackEnd> {
 protected:
  void SetUp() override {
    if (GetParam().dataset.is_gpu || GetParam().batches.is_gpu) {
      JAGFEED_NEED_GPU(0);
    }
  }

  // Returns how many batches there were.
  size_t Compare(const View& view, const PlanOptions& plan,
                 CollateOptions options, Mark mark) {
    const BackEnd& back_end = GetParam();
    absl::StatusOr<Loader> reference =
        Must(by_grpc_.Restore(view.Save())).Batches(plan, options);
    if (!reference.ok()) return 0;
    const Outcome expected = ReadAll(*reference);

    options.device = back_end.batches;
    const Client& client =
        back_end.transport == Transport::kGrpc ? by_grpc_ : client_;
    Loader loader =
        Must(Must(client.Restore(view.Save())).Batches(plan, options));
    // The second time, the mark comes from the same launch as the values.
    for (int pass = 0; pass < 2; ++pass) {
      Must(loader.SetEpoch(0));
      const Outcome actual = ReadAll(loader);
      EXPECT_EQ(actual.status, expected.status);
      EXPECT_EQ(actual.batches.size(), expected.batches.size());
      for (size_t i = 0; i < actual.batches.size() && !HasFailure(); ++i) {
        ExpectSame(actual.batches[i], expected.batches[i], back_end.batches,
                   mark);
      }
    }
    by_transport_ +=
        Must(loader.route()).transport == back_end.transport ? 1 : 0;
    return expected.batches.size();
  }

  Dataset Create(const Schema& schema) {
    client_.Drop("d").IgnoreError();
    return Must(client_.Create("d", schema, {.device = GetParam().dataset}));
  }

  Client by_grpc_ =
      Must(Client::Connect(server_->address(), {.shared_memory = false}));
  int by_transport_ = 0;  // Loaders that took the back end's.
};

TEST_P(ConformanceTest, RandomViewsAndLayouts) {
  constexpr int kDatasets = 40;
  constexpr int kViews = 6;
  size_t batches = 0;
  for (int seed = 0; seed < kDatasets && !HasFailure(); ++seed) {
    Random random(seed);
    Schema schema = {RandomField(random, "x")};
    if (seed % 3 == 0) schema.push_back(RandomField(random, "y"));
    const Dataset dataset = Create(schema);
    for (int push = 0; push < 2; ++push) {
      const int64_t rows = random.Between(1, 8);
      std::map<std::string, Ragged> columns;
      for (const Field& field : schema)
        columns[field.name] = RandomColumn(random, field, rows);
      Must(dataset.Extend(columns));
    }
    for (int number = 0; number < kViews; ++number) {
      SCOPED_TRACE(absl::StrCat("seed ", seed, ", view ", number));
      const View view = RandomView(random, dataset);
      const PlanOptions plan = {
          .batch_size = random.Between(1, 9) + Must(view.Size()) / 4,
          .shuffle = number % 3 > 0};
      const CollateOptions options = RandomOptions(random);
      batches +=
          Compare(view, plan, options, static_cast<Mark>(random.Between(0, 3)));
    }
  }
  EXPECT_GT(batches, kDatasets * kViews);
  EXPECT_GT(by_transport_, kDatasets * kViews / 2);
}

TEST_P(ConformanceTest, EveryCastAndEveryAlignment) {
  Random random(0);
  for (int from = 1; from <= 13; ++from) {
    const Field field = {"x", static_cast<DType>(from), {kVaries}};
    Lists rows(17);
    for (size_t i = 0; i < rows.size(); ++i) {
      rows[i].resize(33);
      for (int64_t& value : rows[i]) value = random.Between(0, 1);
    }
    const Dataset dataset = Create({field});
    Must(dataset.Extend({{"x", MakeRagged(rows)}}));
    for (int to = 1; to <= 13; ++to) {
      SCOPED_TRACE(absl::StrCat(from, " to ", to));
      const View view = Must(
          dataset.Transform({{"x", Col("x").Cast(static_cast<DType>(to))}}));
      EXPECT_EQ(Compare(view, {.batch_size = 17}, {.padding = {.to = {48}}},
                        Mark::kMask),
                1);
    }
  }
  EXPECT_EQ(by_transport_, 13 * 13);
}

TEST_P(ConformanceTest, FloatsAgreeToTheBit) {
  Random random(0);
  std::vector<uint64_t> bits(4096);
  for (uint64_t& word : bits) word = random.Bits();
  using enum DType;
  for (const DType dtype : {kFloat16, kBfloat16, kFloat32, kFloat64}) {
    const Dataset dataset = Create({{"x", dtype, {kVaries}}});
    const Buffer buffer = Buffer::Borrow(AsBytes(bits));
    Must(dataset.Push(
        {{"x", {dtype, {buffer.size() / SizeOf(dtype)}, buffer}}}));
    // A fused multiply and add would round once, and not twice.
    for (const Expression& x :
         {Col("x").Scale(1.1).Shift(0.3), Col("x").Cast(kFloat64),
          Col("x").Compute(Arithmetic::Kind::kDivide, 3.0)}) {
      EXPECT_EQ(Compare(Must(dataset.Transform({{"x", x}})), {.batch_size = 1},
                        {}, Mark::kMask),
                1);
    }
  }
}

TEST_P(ConformanceTest, LargeBatchesOfShortAndLongRows) {
  Random random(0);
  for (const int64_t longest : {24, 200'000}) {
    const Dataset dataset = Create({{"x", DType::kInt32, {kVaries}}});
    const int64_t rows = 1'200'000 / longest;
    Must(dataset.Extend({{"x", MakeRagged(random.MakeLists(rows, longest))}}));
    const View view = Must(dataset.Transform(
        {{"y", Col("x")[{Index::Range({}, {}, -2)}].Append({7}).Cast(
                   DType::kInt64)}}));
    EXPECT_EQ(
        Compare(view, {.batch_size = rows, .shuffle = true}, {}, Mark::kMask),
        1);
  }
}

INSTANTIATE_TEST_SUITE_P(
    , ConformanceTest,
    testing::Values(BackEnd{"HostShared", {}, {}, Transport::kSharedMemory},
                    BackEnd{"GpuToHost", kGpu, {}, Transport::kSharedMemory},
                    BackEnd{"GrpcToGpu", {}, kGpu, Transport::kGrpc},
                    BackEnd{"HostToGpu", {}, kGpu, Transport::kSharedMemory},
                    BackEnd{"GpuShared", kGpu, kGpu,
                            Transport::kSharedGpuMemory}),
    testing::PrintToStringParamName());

}  // namespace
}  // namespace jagfeed
