"""Ragged tensor datasets on a server, fed to trainers as shuffled, padded batches."""

import pkgutil

from jagfeed import errors
from jagfeed._batch import Batch
from jagfeed._chain import Chain
from jagfeed._client import Client, connect, load_shards
from jagfeed._column import Column
from jagfeed._combine import concat, mix
from jagfeed._dataset import Dataset
from jagfeed._expression import Expression, col, length, row_id
from jagfeed._field import Field
from jagfeed._loader import Loader
from jagfeed._native import GpuArray
from jagfeed._ragged import Ragged
from jagfeed._server import Server, serve
from jagfeed._tls import Tls
from jagfeed._view import View
from jagfeed._writer import Writer
from jagfeed.errors import Error

# gRPC stubs that a user generates are in `jagfeed.v1`, which this package would otherwise hide.
__path__ = pkgutil.extend_path(__path__, __name__)

__all__ = [
    "Batch",
    "Chain",
    "Client",
    "Column",
    "Dataset",
    "Error",
    "Expression",
    "Field",
    "GpuArray",
    "Loader",
    "Ragged",
    "Server",
    "Tls",
    "View",
    "Writer",
    "col",
    "concat",
    "connect",
    "errors",
    "length",
    "load_shards",
    "mix",
    "row_id",
    "serve",
]
