#include <algorithm>
#include <string>
#include <vector>

#include "arrays.h"
#include "bindings.h"
#include "jagfeed/client/loader.h"

namespace jagfeed::python {
namespace {

// Binds one of a batch's descriptions of a field.
auto ForField(absl::StatusOr<Tensor> (BatchField::*describe)() const) {
  return [describe](const Batch& self, const std::string& name) {
    return ToPython(Unwrap((Unwrap(self.Find(name))->*describe)()));
  };
}

struct SharedPass {
  std::optional<Batch> Next() {
    // Giving up the GIL for nothing could cost a whole switch interval. But a
    // thread that is waiting without it could take the batch first.
    if (waiting == 0 && pass.Ready()) return Unwrap(pass.Next());
    ++waiting;
    const absl::Cleanup leave = [this] { --waiting; };
    return Blocking([this] { return pass.Next(); });
  }

  Loader::Pass pass;
  int waiting = 0;  // Guarded by the GIL.
};

void BindBatch(nb::module_& module) {
  nb::class_<Batch>(module, "Batch")
      .def("names",
           [](const Batch& self) {
             std::vector<std::string> names;
             names.reserve(self.fields.size());
             for (const BatchField& field : self.fields) {
               names.push_back(field.layout->field.name);
             }
             return names;
           })
      .def("values",
           [](const Batch& self, const std::string& name) {
             return ToPython(Unwrap(self.Find(name))->values);
           })
      .def("dlpack",
           [](const Batch& self, const std::string& name) {
             const Tensor& values = Unwrap(self.Find(name))->values;
             return values.gpu ? nb::cast(values) : ToDlpackObject(values);
           })
      .def_prop_ro(
          "layout",
          [](const Batch& self) { return self.fields[0].layout->layout; })
      .def("only_row",
           [](const Batch& self) {
             nb::dict row;
             for (const BatchField& field : self.fields) {
               const Tensor& all = field.values;
               row[nb::cast(field.layout->field.name)] = ToNumpy(
                   {all.dtype, all.shape.WithoutFirstAxis(), all.buffer});
             }
             return row;
           })
      .def("row_ids",
           [](const Batch& self) {
             const Tensor ids = Unwrap(
                 Tensor::Allocate(DType::kInt64, {std::ssize(self.row_ids)}));
             std::ranges::copy(self.row_ids, ids.elements<int64_t>().begin());
             return ToNumpy(ids);
           })
      .def_ro("step_rows", &Batch::step_rows)
      .def_ro("step_tokens", &Batch::step_tokens)
      .def("lengths", ForField(&BatchField::Lengths))
      .def("shapes", ForField(&BatchField::Shapes))
      .def("mask", ForField(&BatchField::Mask))
      .def("position_ids", ForField(&BatchField::PositionIds))
      .def("segment_ids", ForField(&BatchField::SegmentIds))
      .def("cu_seqlens", ForField(&BatchField::CuSeqlens));
}

void BindState(nb::module_& module) {
  nb::class_<DataId>(module, "DataId")
      .def_rw("snapshot_rows", &DataId::snapshot_rows)
      .def_rw("fingerprint", &DataId::fingerprint);
  nb::class_<Cursor>(module, "Cursor")
      .def_rw("epoch", &Cursor::epoch)
      .def_rw("position", &Cursor::position)
      .def_rw("plan_version", &Cursor::plan_version)
      .def_rw("data", &Cursor::data)
      .def_rw("shuffle", &Cursor::shuffle)
      .def_rw("seed", &Cursor::seed)
      .def_rw("order_options", &Cursor::order_options)
      .def_rw("world_size", &Cursor::world_size);
  nb::class_<Loader::State>(module, "State")
      .def(nb::init())
      .def_rw("cursor", &Loader::State::cursor)
      .def_rw("passes", &Loader::State::pass)
      .def_rw("step", &Loader::State::step);
  nb::class_<Usage>(module, "Usage")
      .def_ro("batches", &Usage::batches)
      .def_ro("real_tokens", &Usage::real_tokens)
      .def_ro("padding_tokens", &Usage::padding_tokens)
      .def_ro("wait_seconds", &Usage::wait_seconds);
  nb::class_<PlanStats>(module, "PlanStats")
      .def_ro("steps", &PlanStats::steps)
      .def_ro("rows", &PlanStats::rows)
      .def_ro("tokens", &PlanStats::tokens)
      .def_ro("real_token_share", &PlanStats::real_token_share)
      .def_ro("rank_balance", &PlanStats::rank_balance);
}

}  // namespace

void BindLoader(nb::module_& module) {
  BindBatch(module);
  BindState(module);

  nb::class_<SharedPass>(module, "Pass").def("next", &SharedPass::Next);

  nb::enum_<Transport>(module, "Transport")
      .value("grpc", Transport::kGrpc)
      .value("shared_memory", Transport::kSharedMemory)
      .value("shared_gpu_memory", Transport::kSharedGpuMemory);

  nb::class_<Route>(module, "Route")
      .def_ro("transport", &Route::transport)
      .def_prop_ro("obstacle", [](const Route& self) {
        return std::string(self.obstacle.message());
      });

  nb::class_<Loader>(module, "Loader")
      .def("route", BlockingMethod(&Loader::route))
      .def("begin",
           [](Loader& self) {
             return SharedPass{Blocking([&] { return self.Begin(); })};
           })
      .def("steps", BlockingMethod(&Loader::Steps))
      .def("peek", BlockingMethod(&Loader::Peek))
      .def("set_epoch", BlockingMethod(&Loader::SetEpoch))
      .def("stats", BlockingMethod(&Loader::Stats))
      .def("usage", &Loader::usage)
      .def("state", &Loader::state)
      .def("resume", BlockingMethod(&Loader::Resume));
}

}  // namespace jagfeed::python
