package dredge.oracle;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.apache.paimon.append.AppendCompactCoordinator;
import org.apache.paimon.append.AppendCompactTask;
import org.apache.paimon.manifest.BucketEntry;
import org.apache.paimon.operation.BaseAppendFileStoreWrite;
import org.apache.paimon.table.BucketMode;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.SpecialFields;
import org.apache.paimon.table.sink.CommitMessage;
import org.apache.paimon.table.source.EndOfScanException;

/** Runs Paimon's own compaction, as a batch job, and commits it. */
record Compact(int threads, boolean abandon) implements Command {
    record Result(int filesBefore, int filesAfter) {}

    @Override
    public Result run(TableRef ref) throws Exception {
        FileStoreTable table = ref.open();
        int before = liveFiles(table);
        // Only the rewriting ignores write-only, so that the commit expires nothing unasked.
        FileStoreTable rewriting = ref.with("write-only", "false").open();
        if (table.bucketMode() == BucketMode.BUCKET_UNAWARE) {
            List<CommitMessage> messages = rewrite(rewriting, plan(rewriting));
            if (!abandon) {
                Transaction.commit(table, messages);
            }
        } else {
            compactBuckets(rewriting);
        }
        return new Result(before, liveFiles(table));
    }

    private static int liveFiles(FileStoreTable table) {
        return table.store().newScan().dropStats().plan().files().size();
    }

    private static List<AppendCompactTask> plan(FileStoreTable table) {
        try {
            return new AppendCompactCoordinator(table, false).run();
        } catch (EndOfScanException nothingEligible) {
            return List.of();
        }
    }

    List<CommitMessage> rewrite(FileStoreTable table, List<AppendCompactTask> tasks) throws Exception {
        ExecutorService pool = Executors.newFixedThreadPool(Math.max(1, threads));
        try {
            List<Future<CommitMessage>> running = new ArrayList<>();
            tasks.forEach(task -> running.add(pool.submit(() -> rewrite(table, task))));
            List<CommitMessage> messages = new ArrayList<>();
            for (Future<CommitMessage> message : running) {
                messages.add(message.get());
            }
            return messages;
        } finally {
            pool.shutdownNow();
        }
    }

    private static CommitMessage rewrite(FileStoreTable table, AppendCompactTask task) throws Exception {
        BaseAppendFileStoreWrite write = (BaseAppendFileStoreWrite) table.store().newWrite(Transaction.newUser());
        if (table.coreOptions().rowTrackingEnabled()) {
            write.withWriteType(SpecialFields.rowTypeWithRowTracking(table.rowType()));
        }
        try {
            return task.doCompact(table, write);
        } finally {
            write.close();
        }
    }

    @SuppressWarnings("try")
    private void compactBuckets(FileStoreTable table) throws Exception {
        try (Transaction transaction = new Transaction(table, false)) {
            for (BucketEntry bucket : table.newSnapshotReader().bucketEntries()) {
                // Postponed files are given their buckets by an engine's job, not by a compaction.
                if (bucket.bucket() >= 0) {
                    transaction.compact(bucket.partition(), bucket.bucket());
                }
            }
            transaction.endFiles();
            if (!abandon) {
                transaction.commit();
            }
        }
    }
}
