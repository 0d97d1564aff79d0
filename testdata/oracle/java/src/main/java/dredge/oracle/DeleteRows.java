package dredge.oracle;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.SplittableRandom;
import org.apache.paimon.Snapshot;
import org.apache.paimon.deletionvectors.Bitmap64DeletionVector;
import org.apache.paimon.deletionvectors.BitmapDeletionVector;
import org.apache.paimon.deletionvectors.DeletionVector;
import org.apache.paimon.deletionvectors.append.BaseAppendDeleteFileMaintainer;
import org.apache.paimon.index.IndexFileHandler;
import org.apache.paimon.index.IndexFileMeta;
import org.apache.paimon.io.CompactIncrement;
import org.apache.paimon.io.DataFileMeta;
import org.apache.paimon.io.DataIncrement;
import org.apache.paimon.manifest.FileKind;
import org.apache.paimon.manifest.IndexManifestEntry;
import org.apache.paimon.table.BucketMode;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.sink.CommitMessage;
import org.apache.paimon.table.sink.CommitMessageImpl;
import org.apache.paimon.table.source.DataSplit;

/** Marks rows of an append table in deletion vectors, as Spark's DELETE does, and returns their ids. */
record DeleteRows(String idColumn, List<Long> ids, double fraction, long seed) implements Command {
    @Override
    public List<Long> run(TableRef ref) throws Exception {
        FileStoreTable table = ref.open();
        if (!table.coreOptions().deletionVectorsEnabled() || !table.primaryKeys().isEmpty()) {
            throw new IllegalArgumentException("deleting rows needs an append table with deletion-vectors.enabled");
        }
        Snapshot snapshot = table.latestSnapshot().orElseThrow();
        Map<List<Object>, List<DataSplit>> buckets = new LinkedHashMap<>();
        for (DataSplit split : table.newSnapshotReader().withSnapshot(snapshot).read().dataSplits()) {
            buckets.computeIfAbsent(List.of(split.partition(), split.bucket()), key -> new ArrayList<>()).add(split);
        }
        List<Long> deleted = new ArrayList<>();
        List<CommitMessage> messages = new ArrayList<>();
        for (List<DataSplit> splits : buckets.values()) {
            Map<String, DeletionVector> vectors = new LinkedHashMap<>();
            for (DataSplit split : splits) {
                mark(table, split, vectors, deleted);
            }
            if (!vectors.isEmpty()) {
                messages.add(persist(table, snapshot, splits.get(0), vectors));
            }
        }
        Transaction.commit(table, messages);
        Collections.sort(deleted);
        return deleted;
    }

    private void mark(FileStoreTable table, DataSplit split, Map<String, DeletionVector> vectors, List<Long> deleted)
            throws IOException {
        Set<Long> named = new HashSet<>(ids);
        DeletionVector.Factory earlier =
                DeletionVector.factory(table.fileIO(), split.dataFiles(), split.deletionFiles().orElse(null));
        for (DataFileMeta file : split.dataFiles()) {
            DeletionVector before = earlier.create(file.fileName()).orElse(null);
            List<Long> inFile = Scans.ids(table, idColumn, List.of(withoutVectors(split, file)));
            for (int position = 0; position < inFile.size(); position++) {
                long id = inFile.get(position);
                if ((named.contains(id) || drawn(id)) && (before == null || !before.isDeleted(position))) {
                    vectors.computeIfAbsent(file.fileName(), name -> newVector(table)).delete(position);
                    deleted.add(id);
                }
            }
        }
    }

    /** Depends on the id and not on the order of files, whose names are random. */
    private boolean drawn(long id) {
        return new SplittableRandom(seed * 1_000_003 + id).nextDouble() < fraction;
    }

    private static DeletionVector newVector(FileStoreTable table) {
        return table.coreOptions().deletionVectorBitmap64()
                ? new Bitmap64DeletionVector()
                : new BitmapDeletionVector();
    }

    static DataSplit withoutVectors(DataSplit split, DataFileMeta file) {
        return DataSplit.builder()
                .withSnapshot(split.snapshotId())
                .withPartition(split.partition())
                .withBucket(split.bucket())
                .withBucketPath(split.bucketPath())
                .withTotalBuckets(split.totalBuckets())
                .withDataFiles(List.of(file))
                .rawConvertible(true)
                .build();
    }

    private static CommitMessage persist(
            FileStoreTable table, Snapshot snapshot, DataSplit where, Map<String, DeletionVector> vectors) {
        IndexFileHandler index = table.store().newIndexFileHandler();
        BaseAppendDeleteFileMaintainer maintainer = table.bucketMode() == BucketMode.BUCKET_UNAWARE
                ? BaseAppendDeleteFileMaintainer.forUnawareAppend(index, snapshot, where.partition())
                : BaseAppendDeleteFileMaintainer.forBucketedAppend(index, snapshot, where.partition(), where.bucket());
        vectors.forEach(maintainer::notifyNewDeletionVector);
        List<IndexFileMeta> added = new ArrayList<>();
        List<IndexFileMeta> removed = new ArrayList<>();
        for (IndexManifestEntry entry : maintainer.persist()) {
            (entry.kind() == FileKind.ADD ? added : removed).add(entry.indexFile());
        }
        return new CommitMessageImpl(
                where.partition(),
                where.bucket(),
                where.totalBuckets(),
                new DataIncrement(List.of(), List.of(), List.of(), added, removed),
                CompactIncrement.emptyIncrement());
    }
}
