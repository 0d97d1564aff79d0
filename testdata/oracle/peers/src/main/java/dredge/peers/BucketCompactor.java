package dredge.peers;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.apache.paimon.disk.IOManager;
import org.apache.paimon.fs.Path;
import org.apache.paimon.fs.local.LocalFileIO;
import org.apache.paimon.manifest.BucketEntry;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.FileStoreTableFactory;
import org.apache.paimon.table.sink.BatchTableCommit;
import org.apache.paimon.table.sink.BatchTableWrite;
import org.apache.paimon.table.sink.CommitMessage;

/** Paimon's compaction of each bucket of a write-only table, on a thread pool, and one commit. */
@SuppressWarnings("try") // Paimon's writers may be interrupted as they close.
final class BucketCompactor {
    private BucketCompactor() {}

    static void run(String path, int threads, boolean full) throws Exception {
        FileStoreTable table = FileStoreTableFactory.create(LocalFileIO.create(), new Path(path));
        // The commit stays write-only, so that it expires no snapshot.
        FileStoreTable compacting = table.copy(Map.of("write-only", "false"));
        List<Callable<List<CommitMessage>>> work = new ArrayList<>();
        for (BucketEntry bucket : table.newSnapshotReader().bucketEntries()) {
            work.add(() -> compact(compacting, bucket, full));
        }
        ExecutorService pool = Executors.newFixedThreadPool(threads);
        try (BatchTableCommit commit = table.newBatchWriteBuilder().newCommit()) {
            List<CommitMessage> messages = new ArrayList<>();
            for (Future<List<CommitMessage>> done : pool.invokeAll(work)) {
                messages.addAll(done.get());
            }
            commit.commit(messages);
        } finally {
            pool.shutdownNow();
        }
    }

    private static List<CommitMessage> compact(FileStoreTable table, BucketEntry bucket, boolean full) throws Exception {
        try (IOManager scratch = IOManager.create(System.getProperty("java.io.tmpdir"));
                BatchTableWrite write = table.newBatchWriteBuilder().newWrite()) {
            write.withIOManager(scratch);
            write.compact(bucket.partition(), bucket.bucket(), full);
            return write.prepareCommit();
        }
    }
}
