package dredge.oracle;

import java.util.List;
import java.util.Map;
import org.apache.paimon.fs.Path;
import org.apache.paimon.schema.Schema;
import org.apache.paimon.schema.TableSchema;
import org.apache.paimon.table.FileStoreTableFactory;

/** Creates a table at any path. */
record Create(
        List<Column> columns,
        List<String> partitionKeys,
        List<String> primaryKeys,
        Map<String, String> options)
        implements Command {
    record Column(String name, String type) {}

    @Override
    public Object run(TableRef ref) throws Exception {
        Schema.Builder builder = Schema.newBuilder();
        columns.forEach(column -> builder.column(column.name(), SqlTypes.parse(column.type())));
        Schema schema = builder.partitionKeys(partitionKeys).primaryKey(primaryKeys).options(options).build();
        if (Jdbc.isNamedBy(ref)) {
            Jdbc.create(ref, schema);
            return null;
        }
        if (Rest.isNamedBy(ref)) {
            Rest.create(ref, schema);
            return null;
        }
        // Paimon 1 and 2 construct a SchemaManager differently, but a table hands one out in both.
        FileStoreTableFactory.create(ref.files(), new Path(ref.path()), TableSchema.create(0, schema))
                .schemaManager()
                .createTable(schema);
        return null;
    }
}
