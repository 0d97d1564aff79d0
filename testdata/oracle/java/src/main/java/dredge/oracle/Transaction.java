package dredge.oracle;

import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import org.apache.paimon.data.BinaryRow;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.disk.IOManager;
import org.apache.paimon.manifest.ManifestCommittable;
import org.apache.paimon.table.BucketMode;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.sink.BatchTableCommit;
import org.apache.paimon.table.sink.BatchWriteBuilder;
import org.apache.paimon.table.sink.CommitMessage;
import org.apache.paimon.table.sink.TableCommitImpl;
import org.apache.paimon.table.sink.TableWriteImpl;
import org.apache.paimon.types.RowType;

/** One batch job's writes and its commit. Closing it uncommitted leaves its files, as a crash would. */
@SuppressWarnings("try")
final class Transaction implements AutoCloseable {
    private static final int DYNAMIC_BUCKETS = 2;

    private final FileStoreTable table;
    private final boolean overwrite;
    private final IOManager scratch = IOManager.create(System.getProperty("java.io.tmpdir"));
    private final TableWriteImpl<?> write;
    private final List<CommitMessage> messages = new ArrayList<>();

    /** An overwrite replaces the partitions that are written to. */
    Transaction(FileStoreTable table, boolean overwrite) {
        this.table = table;
        this.overwrite = overwrite;
        this.write = table.newWrite(newUser()).withIgnorePreviousFiles(overwrite).withIOManager(scratch);
    }

    static String newUser() {
        return UUID.randomUUID().toString();
    }

    /** Commits as a batch job does. */
    static void commit(FileStoreTable table, List<CommitMessage> messages) throws Exception {
        try (BatchTableCommit commit = table.newBatchWriteBuilder().newCommit()) {
            commit.commit(messages);
        }
    }

    void commit() throws Exception {
        BatchWriteBuilder builder = table.newBatchWriteBuilder();
        try (BatchTableCommit commit = (overwrite ? builder.withOverwrite() : builder).newCommit()) {
            commit.commit(messages);
        }
    }

    /** What is ready to commit. */
    List<CommitMessage> messages() {
        return List.copyOf(messages);
    }

    /** Appends, as Flink's committer does when its input has watermarks. */
    void commitWithWatermark(long watermark) throws Exception {
        ManifestCommittable committable = new ManifestCommittable(BatchWriteBuilder.COMMIT_IDENTIFIER, watermark);
        messages.forEach(committable::addFileCommittable);
        try (TableCommitImpl commit = table.newCommit(newUser())) {
            commit.commit(committable);
        }
    }

    void write(InternalRow row) throws Exception {
        if (table.bucketMode() == BucketMode.HASH_DYNAMIC) {
            write.write(row, dynamicBucket(row));
        } else {
            write.write(row);
        }
    }

    void compact(BinaryRow partition, int bucket) throws Exception {
        write.compact(partition, bucket, true);
    }

    /** Closes the open data files, so that later rows go to new ones. */
    void endFiles() throws Exception {
        messages.addAll(write.prepareCommit(true, BatchWriteBuilder.COMMIT_IDENTIFIER));
    }

    /** The engine assigns dynamic buckets. Any assignment will do that keeps a key in one bucket. */
    private int dynamicBucket(InternalRow row) {
        RowType type = table.rowType();
        int hash = 0;
        for (String key : table.primaryKeys()) {
            int index = Values.indexOf(type, key);
            hash += Values.toJson(type.getTypeAt(index), Values.field(type, row, index)).toString().hashCode();
        }
        return Math.floorMod(hash, DYNAMIC_BUCKETS);
    }

    @Override
    public void close() throws Exception {
        try (scratch) {
            write.close();
        }
    }
}
