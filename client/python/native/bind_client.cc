#include <limits>
#include <string>
#include <vector>

#include "arrays.h"
#include "bindings.h"
#include "columns.h"
#include "jagfeed/client/client.h"
#include "jagfeed/core/base/status.h"

namespace jagfeed::python {
namespace {

void BindView(nb::module_& module) {
  nb::class_<View>(module, "View")
      .def_prop_ro("name", &View::name)
      .def_prop_ro("schema", &View::schema, nb::rv_policy::copy)
      .def("size", BlockingMethod(&View::Size))
      .def("shuffle", BlockingMethod(nb::overload_cast<uint64_t>(&View::Shuffle,
                                                                 nb::const_)))
      .def("permute",
           [](const View& self, const Integers& permutation) {
             return Blocking([&] { return self.Shuffle(AsSpan(permutation)); });
           })
      .def("select",
           [](const View& self, const Integers& positions) {
             return Blocking([&] { return self.Select(AsSpan(positions)); });
           })
      .def("range", BlockingMethod(&View::Range))
      .def("fields", BlockingMethod(&View::Fields))
      .def("filter", BlockingMethod(&View::Filter))
      .def("transform", BlockingMethod(&View::Transform))
      .def("chunk", BlockingMethod(&View::Chunk))
      .def("windows", BlockingMethod(&View::Windows))
      .def("save",
           [](const View& self) {
             const std::string saved = self.Save();
             return nb::bytes(saved.data(), saved.size());
           })
      .def("row_ids",
           [](const View& self) {
             return ToNumpy(Blocking([&] { return self.RowIds(); }));
           })
      .def("shapes",
           [](const View& self, const std::string& field) {
             return ToNumpy(Blocking([&] { return self.Shapes(field); }));
           })
      .def("slice",
           [](const View& self, const std::string& field,
              const Subscript& subscript) {
             return Blocking([&] { return self.Slice(field, subscript); });
           })
      .def("get_batch",
           [](const View& self, const Integers& positions,
              const CollateOptions& options) {
             return Blocking(
                 [&] { return self.GetBatch(AsSpan(positions), options); });
           })
      .def("batches", BlockingMethod(&View::Batches));

  module.def("concat", [](const std::vector<View>& parts, bool allow_partial) {
    return Blocking([&] { return Concat(parts, {allow_partial}); });
  });
  module.def("mix",
             [](const std::vector<View>& parts, const MixOptions& options) {
               return Blocking([&] { return Mix(parts, options); });
             });
}

void PushRow(Writer& writer, const nb::dict& row) {
  if (writer.full()) Blocking([&] { return writer.Flush(); });
  const Dataset& dataset = writer.dataset();
  if (row.size() > dataset.schema().size()) {
    for (const auto& [name, value] : row) {
      Unwrap(InDataset(
          FindArgumentField(dataset.schema(), nb::str(name).c_str()).status(),
          dataset.name()));
    }
  }
  Unwrap(writer.Add([&](RaggedBuilder& builder) {
    const nb::object value = nb::borrow(
        PyDict_GetItemString(row.ptr(), builder.field().name.c_str()));
    return value.is_valid() ? AddRow(value, builder)
                            : InvalidArgument("it is missing from the row");
  }));
}

Client Connect(const std::string& address, double timeout, bool shared_memory,
               const std::string& token, const std::string& token_file,
               const std::optional<TlsOptions>& tls, bool insecure) {
  return Blocking([&] {
    return Client::Connect(
        address, {absl::Seconds(timeout), shared_memory, token, token_file, tls,
                  insecure, CheckSignals});
  });
}

void BindDataset(nb::module_& module) {
  nb::class_<ShardPart>(module, "ShardPart")
      .def(nb::init<std::string, int32_t, int32_t>())
      .def_ro("load_id", &ShardPart::load_id)
      .def_ro("index", &ShardPart::index)
      .def_ro("count", &ShardPart::count)
      .def("__str__", &ShardPart::ToString);
  nb::class_<DatasetInfo>(module, "DatasetInfo")
      .def_ro("part", &DatasetInfo::part)
      .def_ro("has_successor", &DatasetInfo::has_successor)
      .def_ro("rows", &DatasetInfo::rows)
      .def_ro("sealed", &DatasetInfo::sealed)
      .def_prop_ro(
          "device",
          [](const DatasetInfo& self) { return self.device.ToString(); })
      .def_ro("stored_bytes", &DatasetInfo::stored_bytes);
  nb::class_<RowRange>(module, "RowRange")
      .def_ro("begin", &RowRange::begin)
      .def_ro("end", &RowRange::end);

  nb::class_<Writer>(module, "Writer")
      .def(nb::init<Dataset>())
      .def("push", PushRow)
      .def("flush", BlockingMethod(&Writer::Flush));

  nb::class_<Dataset, View>(module, "Dataset")
      .def(nb::init<View>())
      .def(
          "describe",
          [](const Dataset& self, double seconds) {
            return Blocking(
                [&] { return self.Describe(absl::Seconds(seconds)); });
          },
          nb::arg("seconds") = std::numeric_limits<double>::max())
      .def("extend",
           [](const Dataset& self, const std::map<std::string, Ragged>& columns,
              const std::string& id) {
             return Blocking([&] {
               return self.Extend(columns, id.empty() ? RandomId() : id);
             });
           })
      .def("snapshot", BlockingMethod(&Dataset::Snapshot))
      .def("move_to", BlockingMethod(&Dataset::MoveTo))
      .def("publish", BlockingMethod(&Dataset::Publish))
      .def("stage", BlockingMethod(&Dataset::Stage))
      .def("successor", BlockingMethod(&Dataset::Successor))
      .def("drop", BlockingMethod(&Dataset::Drop))
      .def("seal", BlockingMethod(&Dataset::Seal))
      .def("wait", [](const Dataset& self, int64_t rows, double seconds) {
        Blocking([&] { return self.Wait(rows, absl::Seconds(seconds)); });
      });
}

}  // namespace

void BindClient(nb::module_& module) {
  BindView(module);
  BindDataset(module);

  nb::class_<TlsOptions>(module, "TlsOptions")
      .def(nb::init<std::string, std::string, std::string, std::string>());
  nb::class_<Exporter>(
      module, "Exporter",
      "Serves a client's metrics for as long as it is referred to.")
      .def_ro("port", &Exporter::port);

  nb::class_<Client>(module, "Client")
      .def_static("connect", Connect, nb::arg(), nb::arg(), nb::arg(),
                  nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def("serve_metrics", BlockingMethod(&Client::ServeMetrics))
      .def(
          "create",
          [](const Client& self, const std::string& name, const Schema& schema,
             Device device, int64_t rows, int64_t bytes, bool draft,
             bool replace, const std::optional<ShardPart>& part) {
            return Blocking([&] {
              return self.Create(name, schema,
                                 {device, rows, bytes, draft, replace, part});
            });
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
          nb::arg(), nb::arg().none())
      .def_static("default_address",
                  [] { return Unwrap(Client::DefaultAddress()); })
      .def("open", BlockingMethod(&Client::Open))
      .def("restore",
           [](const Client& self, const nb::bytes& bytes,
              const std::vector<Client>& others) {
             const std::string saved(bytes.c_str(), bytes.size());
             return Blocking([&] { return self.Restore(saved, others); });
           })
      .def("datasets", BlockingMethod(&Client::Datasets))
      .def("drop", BlockingMethod(&Client::Drop));
}

}  // namespace jagfeed::python
