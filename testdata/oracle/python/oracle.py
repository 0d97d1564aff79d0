"""Real pypaimon, driven by dredge's tests: answers JSON lines from standard input until it closes.

Requests and results have the shapes of the Java oracle's commands of the same names.
"""

import hashlib
import json
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pypaimon import CatalogFactory, Schema
from pypaimon.common.file_io import FileIO
from pypaimon.common.identifier import Identifier
from pypaimon.common.options.options import Options
from pypaimon.schema.data_types import AtomicType, DataField, PyarrowFieldParser
from pypaimon.schema.schema_manager import SchemaManager
from pypaimon.table.file_store_table import FileStoreTable

from values import dumps, from_json, to_json

Struct = dict[str, Any]

# For each operator, pypaimon's predicate and Arrow's function.
OPERATORS = {
    "=": ("equal", "equal"),
    "<": ("less_than", "less"),
    ">": ("greater_than", "greater"),
    "is null": ("is_null", "is_null"),
    "is not null": ("is_not_null", "is_valid"),
}


# These options of a table are a REST catalog's, and its path is then "database/table".
REST = "rest:"


def rest_catalog(ref: Struct) -> Any:
    options = {key.removeprefix(REST): value for key, value in ref["Options"].items() if key.startswith(REST)}
    return CatalogFactory.create(options)


def create(ref: Struct, args: Struct) -> None:
    catalog, (database, name) = rest_catalog(ref), ref["Path"].split("/", 1)
    fields = [DataField(i, c["Name"], AtomicType(c["Type"])) for i, c in enumerate(args["Columns"])]
    schema = Schema(fields, args["PartitionKeys"] or [], args["PrimaryKeys"] or [], args["Options"] or {})
    catalog.create_database(database, True)
    catalog.create_table(Identifier(database, name), schema, False)


def open_table(ref: Struct) -> FileStoreTable:
    options = dict(ref["Options"] or {})
    if REST + "uri" in options:
        return rest_catalog(ref).get_table(Identifier(*ref["Path"].split("/", 1)))
    if ref["Branch"]:
        options["branch"] = ref["Branch"]
    # FileStoreTable.from_path does the same, but is broken in release 2.0.
    path = ref["Path"]
    file_io = FileIO.get(path, Options({}))
    schema = SchemaManager(file_io, path).latest()
    if schema is None:
        raise FileNotFoundError(f"no table at {path}")
    table = FileStoreTable(file_io, Identifier("default", "table"), path, schema)
    return table.copy(options) if options else table


def write(table: FileStoreTable, args: Struct) -> None:
    schema = PyarrowFieldParser.from_paimon_schema(table.fields)
    rows = [from_json(pa.struct(schema), row) for row in args["Rows"]]
    builder = table.new_batch_write_builder()
    writer, commit = builder.new_write(), builder.new_commit()
    try:
        writer.write_arrow(pa.Table.from_pylist(rows, schema))
        commit.commit(writer.prepare_commit())
    finally:
        writer.close()
        commit.close()


def scan(builder: Any) -> pa.Table:
    return builder.new_read().to_arrow(builder.new_scan().plan().splits())


def texts(rows: pa.Table) -> list[str]:
    return [dumps([to_json(value) for value in row]) for row in zip(*rows.columns, strict=True)]


def digest(rows: list[str]) -> Struct:
    total = sum(int.from_bytes(hashlib.sha256(row.encode()).digest()[:8]) for row in rows)
    return {"Rows": len(rows), "Sum": f"{total % 2**64:016x}"}


def read(table: FileStoreTable, args: Struct) -> Any:
    rows = scan(table.new_read_builder())
    if args["As"] == "ids":
        return sorted(rows[args["IDColumn"]].to_pylist())
    return digest(texts(rows)) if args["As"] == "digest" else texts(rows)


def read_filtered(table: FileStoreTable, args: Struct) -> list[Struct]:
    whole = scan(table.new_read_builder())
    whole_texts = texts(whole)
    return [answer_filter(table, whole, whole_texts, wanted) for wanted in args["Filters"] or []]


def answer_filter(table: FileStoreTable, whole: pa.Table, whole_texts: list[str], wanted: Struct) -> Struct:
    column, kind = wanted["Column"], whole.schema.field(wanted["Column"]).type
    predicate, function = OPERATORS[wanted["Op"]]

    def matching(rows: pa.Table, row_texts: list[str], literals: list[Any]) -> Struct:
        mask = pc.call_function(function, [rows[column], *(pa.scalar(v, kind) for v in literals)])
        return digest([text for text, keep in zip(row_texts, mask.to_pylist(), strict=True) if keep])

    try:
        literals = [] if wanted["Value"] is None else [from_json(kind, wanted["Value"])]
        builder = table.new_read_builder()
        pushed = scan(
            builder.with_filter(getattr(builder.new_predicate_builder(), predicate)(column, *literals))
        )
        return {
            "Filter": wanted,
            "Pushed": matching(pushed, texts(pushed), literals),
            "Scanned": matching(whole, whole_texts, literals),
        }
    except Exception as error:
        return {"Filter": wanted, "Err": repr(error)}


def recode(args: Struct) -> None:
    pq.write_table(pq.read_table(args["From"]), args["To"], **args["Options"])


COMMANDS: dict[str, Callable[[FileStoreTable, Struct], Any]] = {
    "read": read,
    "readFiltered": read_filtered,
    "write": write,
}


def answer(request: Struct) -> Struct:
    try:
        if request["command"] == "recode":  # It has no table.
            recode(request["args"])
            return {"id": request["id"], "result": None}
        if request["command"] == "create":
            create(request["table"], request["args"])
            return {"id": request["id"], "result": None}
        result = COMMANDS[request["command"]](open_table(request["table"]), request["args"])
    except Exception as error:
        return {"id": request["id"], "error": repr(error), "stack": traceback.format_exc()}
    return {"id": request["id"], "result": result}


def main() -> None:
    # Whatever a library prints, from Python or native code, must not be taken for a reply.
    with os.fdopen(os.dup(sys.stdout.fileno()), "w") as replies:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        for line in sys.stdin:
            print(json.dumps(answer(json.loads(line))), file=replies, flush=True)


if __name__ == "__main__":
    main()
