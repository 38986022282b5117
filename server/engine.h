#ifndef JAGFEED_SERVER_ENGINE_H_
#define JAGFEED_SERVER_ENGINE_H_

#include "jagfeed/server/cache.h"
#include "jagfeed/server/catalog.h"
#include "jagfeed/server/planner.h"
#include "jagfeed/server/resolver.h"
#include "jagfeed/server/shard_reader.h"

namespace jagfeed::server {

// Everything that answers reads of a catalog's datasets. Thread-safe.
struct Engine {
  // `catalog` must outlive this, and may have only one engine at a time.
  explicit Engine(Catalog& catalog) : catalog(catalog) {
    catalog.Watch([this](const std::string& store_id, bool present) {
      if (present) {
        cache.AddStore(store_id);
      } else {
        cache.RemoveStore(store_id);
      }
    });
  }
  ~Engine() { catalog.Watch(nullptr); }

  Catalog& catalog;
  Cache cache;
  const Resolver resolver{catalog, cache};
  const Planner planner{resolver, cache};
  ShardReader shards{resolver};
};

}  // namespace jagfeed::server

#endif  // JAGFEED_SERVER_ENGINE_H_
