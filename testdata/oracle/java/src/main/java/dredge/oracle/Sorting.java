package dredge.oracle;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.paimon.append.cluster.IncrementalClusterManager;
import org.apache.paimon.data.BinaryRow;
import org.apache.paimon.io.DataFileMeta;
import org.apache.paimon.predicate.PredicateBuilder;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.source.DataSplit;
import org.apache.paimon.table.source.Split;
import org.apache.paimon.types.RowType;

/** Commands that judge sorted and clustered tables. */
final class Sorting {
    private Sorting() {}

    /** Says what Paimon's incremental clustering would take in each partition, and changes nothing. */
    record PickClusters(boolean full) implements Command {
        record Pick(List<String> files, int outputLevel) {}

        @Override
        public List<Pick> run(TableRef ref) {
            return new IncrementalClusterManager(ref.open()).createCompactUnits(full).values().stream()
                    .map(unit -> new Pick(unit.files().stream().map(DataFileMeta::fileName).toList(), unit.outputLevel()))
                    .toList();
        }
    }

    /** Counts, for each query, the files that a scan plans. A query is filters that must all hold. */
    record CountPlanned(List<List<Filter>> queries) implements Command {
        @Override
        public List<Integer> run(TableRef ref) {
            FileStoreTable table = ref.open();
            List<Integer> counts = new ArrayList<>();
            for (List<Filter> query : queries) {
                List<Split> splits = table.newReadBuilder()
                        .withFilter(PredicateBuilder.and(query.stream().map(filter -> filter.toPaimon(table.rowType())).toList()))
                        .newScan().plan().splits();
                counts.add(splits.stream().mapToInt(split -> ((DataSplit) split).dataFiles().size()).sum());
            }
            return counts;
        }
    }

    /** Counts the rows that are below the one before them, with each partition's files in the order of their bounds. */
    record CountUnsorted(List<String> columns) implements Command {
        private static final Comparator<List<Object>> KEYS = Plain::compareKeys;

        @Override
        public Integer run(TableRef ref) throws IOException {
            FileStoreTable table = ref.open();
            Map<BinaryRow, List<List<List<Object>>>> partitions = new HashMap<>();
            for (Split planned : Scans.plan(table)) {
                DataSplit split = (DataSplit) planned;
                for (DataFileMeta file : split.dataFiles()) {
                    partitions.computeIfAbsent(split.partition(), partition -> new ArrayList<>()).add(keysOf(table, split, file));
                }
            }
            int unsorted = 0;
            for (List<List<List<Object>>> files : partitions.values()) {
                files.sort(Comparator.<List<List<Object>>, List<Object>>comparing(keys -> keys.get(0), KEYS)
                        .thenComparing(keys -> keys.get(keys.size() - 1), KEYS));
                List<List<Object>> keys = files.stream().flatMap(List::stream).toList();
                for (int i = 1; i < keys.size(); i++) {
                    unsorted += KEYS.compare(keys.get(i - 1), keys.get(i)) > 0 ? 1 : 0;
                }
            }
            return unsorted;
        }

        private List<List<Object>> keysOf(FileStoreTable table, DataSplit split, DataFileMeta file) throws IOException {
            RowType type = table.rowType();
            int[] projection = columns.stream().mapToInt(column -> Values.indexOf(type, column)).toArray();
            DataSplit alone = DataSplit.builder()
                    .withPartition(split.partition()).withBucket(split.bucket()).withBucketPath(split.bucketPath())
                    .withDataFiles(List.of(file)).rawConvertible(true).build();
            List<List<Object>> keys = new ArrayList<>();
            Scans.forEach(table.newReadBuilder(), List.of(alone), row -> keys.add(Plain.project(Plain.row(type, row), projection)));
            return keys;
        }
    }
}
