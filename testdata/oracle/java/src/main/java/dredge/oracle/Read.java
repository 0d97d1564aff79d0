package dredge.oracle;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.source.DataSplit;
import org.apache.paimon.table.source.ReadBuilder;
import org.apache.paimon.table.source.Split;
import org.apache.paimon.types.RowType;

/** Reads a table, or one partition, as rows, sorted ids, the ids of each bucket, a digest, or only a count. */
record Read(String as, String idColumn, Map<String, JsonNode> partition) implements Command {
    @Override
    public Object run(TableRef ref) throws IOException {
        FileStoreTable table = ref.open();
        ReadBuilder read = table.newReadBuilder();
        if (!partition.isEmpty()) {
            read = read.withPartitionFilter(DropPartitions.spec(table, partition));
        }
        List<Split> splits = read.newScan().plan().splits();
        return switch (as) {
            case "rows" -> rows(table, splits);
            case "ids" -> Scans.ids(table, idColumn, splits).stream().sorted().toList();
            case "buckets" -> buckets(table, splits);
            case "digest" -> Scans.digest(table, splits);
            case "count" -> count(table, splits);
            default -> throw new IllegalArgumentException("cannot read a table as " + as);
        };
    }

    private static List<String> rows(FileStoreTable table, List<Split> splits) throws IOException {
        RowType type = table.rowType();
        List<String> rows = new ArrayList<>();
        Scans.forEach(table.newReadBuilder(), splits, row -> rows.add(Scans.text(type, row)));
        return rows;
    }

    /** The ids in each bucket's folder, in the order read. */
    private Map<String, List<Long>> buckets(FileStoreTable table, List<Split> splits) throws IOException {
        Map<String, List<Long>> buckets = new TreeMap<>();
        for (Split split : splits) {
            String folder = ((DataSplit) split).bucketPath().substring(table.location().toString().length());
            buckets.computeIfAbsent(folder, key -> new ArrayList<>()).addAll(Scans.ids(table, idColumn, List.of(split)));
        }
        buckets.values().removeIf(List::isEmpty);
        return buckets;
    }

    private static long count(FileStoreTable table, List<Split> splits) throws IOException {
        long[] count = {0};
        Scans.forEach(table.newReadBuilder(), splits, row -> count[0]++);
        return count[0];
    }
}
