package dredge.oracle;

import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.paimon.data.GenericRow;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.node.JsonNodeFactory;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.types.DataField;
import org.apache.paimon.types.RowKind;
import org.apache.paimon.types.RowType;

/** Writes given or random rows. Go's Write type documents the components. */
record Write(
        List<JsonNode> rows,
        String kind,
        long seed,
        int commits,
        int files,
        int rowsPerFile,
        List<Map<String, JsonNode>> partitions,
        String idColumn,
        long firstId,
        boolean plain,
        boolean overwrite,
        boolean abandon,
        long watermark)
        implements Command {
    private static final int DEFAULT_PARTITIONS = 3;

    record Result(long nextId, long snapshot) {}

    @Override
    @SuppressWarnings("try")
    public Result run(TableRef ref) throws Exception {
        FileStoreTable table = ref.open();
        RandomValues random = new RandomValues(seed, plain);
        AtomicLong ids = new AtomicLong(firstId);
        for (int c = 0; c < Math.max(1, commits); c++) {
            try (Transaction transaction = new Transaction(table, overwrite)) {
                if (rows.isEmpty()) {
                    writeRandom(table, transaction, random, ids, c);
                } else {
                    writeGiven(table, transaction);
                }
                if (!abandon && watermark != 0) {
                    transaction.commitWithWatermark(watermark);
                } else if (!abandon) {
                    transaction.commit();
                }
            }
        }
        return new Result(ids.get(), Describe.latestSnapshot(table));
    }

    private void writeGiven(FileStoreTable table, Transaction transaction) throws Exception {
        int perFile = rowsPerFile > 0 ? rowsPerFile : rows.size();
        for (int start = 0; start < rows.size(); start += perFile) {
            for (JsonNode json : rows.subList(start, Math.min(rows.size(), start + perFile))) {
                transaction.write(withKind((GenericRow) Values.fromJson(table.rowType(), json)));
            }
            transaction.endFiles();
        }
    }

    private void writeRandom(
            FileStoreTable table, Transaction transaction, RandomValues random, AtomicLong ids, int commit)
            throws Exception {
        RowType type = table.rowType();
        int count = Math.max(1, files);
        for (int f = 0; f < count; f++) {
            List<Map<String, JsonNode>> targets =
                    partitions.isEmpty() ? List.of(defaultPartition(table, commit * count + f)) : partitions;
            for (Map<String, JsonNode> partition : targets) {
                for (int r = 0; r < (rowsPerFile > 0 ? rowsPerFile : 10); r++) {
                    GenericRow row = random.row(type);
                    partition.forEach((column, value) -> set(type, row, column, value));
                    long id = ids.getAndIncrement();
                    if (!idColumn.isEmpty()) {
                        set(type, row, idColumn, JsonNodeFactory.instance.numberNode(id));
                    }
                    transaction.write(withKind(row));
                }
            }
            transaction.endFiles();
        }
    }

    /** Values for the partition keys, from a few that depend only on their types. */
    private static Map<String, JsonNode> defaultPartition(FileStoreTable table, int number) {
        RandomValues random = new RandomValues(1 + number % DEFAULT_PARTITIONS, true);
        Map<String, JsonNode> partition = new LinkedHashMap<>();
        for (DataField key : table.schema().logicalPartitionType().getFields()) {
            partition.put(key.name(), Values.toJson(key.type(), random.value(key.type())));
        }
        return partition;
    }

    private static void set(RowType type, GenericRow row, String column, JsonNode value) {
        int index = Values.indexOf(type, column);
        row.setField(index, Values.fromJson(type.getTypeAt(index), value));
    }

    private GenericRow withKind(GenericRow row) {
        row.setRowKind(kind.isEmpty() ? RowKind.INSERT : RowKind.fromShortString(kind));
        return row;
    }
}
