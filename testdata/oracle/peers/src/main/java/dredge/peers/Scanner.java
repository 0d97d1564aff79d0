package dredge.peers;

import java.util.List;
import java.util.function.Consumer;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.disk.IOManager;
import org.apache.paimon.fs.Path;
import org.apache.paimon.fs.local.LocalFileIO;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.FileStoreTableFactory;
import org.apache.paimon.table.source.ScanMode;
import org.apache.paimon.table.source.Split;
import org.apache.paimon.table.source.TableRead;
import org.apache.paimon.utils.InternalRowUtils;

/** Reads whole tables that are too large for the oracle, which spells each row as JSON. */
@SuppressWarnings("try") // An IOManager may be interrupted as it closes.
final class Scanner {
    private Scanner() {}

    /** Decodes every row on one thread, to be timed. */
    static void scan(String path) throws Exception {
        FileStoreTable table = open(path);
        read(table, table.newReadBuilder().newScan().plan().splits(), row -> {});
    }

    /** Returns two words, for the rows and for the changelog of all snapshots. Each is a count and a sum of hashes. */
    static String digest(String path) throws Exception {
        FileStoreTable table = open(path);
        Sum rows = new Sum(table, false);
        read(table, table.newReadBuilder().newScan().plan().splits(), rows);
        Sum changelog = new Sum(table, true);
        for (var snapshot : table.snapshotManager().safelyGetAllSnapshots()) {
            if (snapshot.changelogManifestList() != null) {
                read(table, table.newSnapshotReader().withMode(ScanMode.CHANGELOG).withSnapshot(snapshot).read().splits(), changelog);
            }
        }
        return rows + " " + changelog;
    }

    private static FileStoreTable open(String path) {
        return FileStoreTableFactory.create(LocalFileIO.create(), new Path(path));
    }

    private static void read(FileStoreTable table, List<Split> splits, Consumer<InternalRow> visitor) throws Exception {
        // A merge of many sorted runs spills.
        try (IOManager scratch = IOManager.create(System.getProperty("java.io.tmpdir"))) {
            TableRead read = table.newRead().withIOManager(scratch);
            for (Split split : splits) {
                read.createReader(split).forEachRemaining(visitor);
            }
        }
    }

    private static final class Sum implements Consumer<InternalRow> {
        private final InternalRow.FieldGetter[] fields;
        private final boolean withKinds;
        private long rows;
        private long sum;

        Sum(FileStoreTable table, boolean withKinds) {
            this.fields = InternalRowUtils.createFieldGetters(table.rowType().getFieldTypes());
            this.withKinds = withKinds;
        }

        @Override
        public void accept(InternalRow row) {
            long hash = withKinds ? row.getRowKind().toByteValue() : 0;
            for (InternalRow.FieldGetter field : fields) {
                Object value = field.getFieldOrNull(row);
                // Mixing keeps the sum from staying the same when two rows swap a value.
                hash = (hash + (value == null ? 1L << 40 : value.hashCode())) * 0x9E3779B97F4A7C15L;
                hash ^= hash >>> 29;
            }
            rows++;
            sum += hash;
        }

        @Override
        public String toString() {
            return rows + ":" + Long.toHexString(sum);
        }
    }
}
