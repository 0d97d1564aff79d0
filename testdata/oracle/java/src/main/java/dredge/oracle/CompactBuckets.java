package dredge.oracle;

import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import org.apache.paimon.KeyValue;
import org.apache.paimon.compact.CompactUnit;
import org.apache.paimon.disk.IOManager;
import org.apache.paimon.fs.Path;
import org.apache.paimon.io.CompactIncrement;
import org.apache.paimon.manifest.BucketEntry;
import org.apache.paimon.mergetree.Levels;
import org.apache.paimon.mergetree.MergeTreeWriter;
import org.apache.paimon.mergetree.compact.MergeTreeCompactManager;
import org.apache.paimon.operation.AbstractFileStoreWrite;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.sink.BatchWriteBuilder;
import org.apache.paimon.table.sink.CommitMessage;
import org.apache.paimon.table.sink.CommitMessageImpl;
import org.apache.paimon.table.sink.TableWriteImpl;

/** Makes one pick in each bucket of a primary-key table. Go's Picks type documents the components. */
record CompactBuckets(boolean full, boolean purge, boolean widen, boolean widenRetractions, boolean hold)
        implements Command {
    record Outcome(int levelZeroInputs, int upperInputs, int outputs, boolean widened, String err) {}

    @Override
    public List<Outcome> run(TableRef ref) throws Exception {
        TableRef compacting = ref.with("write-only", "false");
        List<CommitMessage> messages = new ArrayList<>();
        List<Outcome> outcomes = new ArrayList<>();
        for (BucketEntry bucket : ref.open().newSnapshotReader().bucketEntries()) {
            outcomes.add(compact(compacting, bucket, messages));
        }
        if (hold) {
            Held.hold(ref, messages);
        } else {
            Transaction.commit(ref.open(), messages);
        }
        return outcomes;
    }

    /** Each bucket has its own writer, so that one which fails takes no other with it. */
    @SuppressWarnings("try")
    private Outcome compact(TableRef ref, BucketEntry bucket, List<CommitMessage> messages) throws Exception {
        FileStoreTable table = ref.open();
        Path scratch = table.location().getParent();
        try (IOManager disk = IOManager.create(scratch.toUri().getPath());
                TableWriteImpl<?> write = table.newWrite(Transaction.newUser()).withIOManager(disk)) {
            // This opens the bucket. Asking for a minor compaction would make one pick, and preparing the commit another.
            write.notifyNewFiles(0, bucket.partition(), bucket.bucket(), List.of());
            MergeTreeCompactManager manager = manager(write, bucket);
            Levels levels = manager.levels();
            if (levels.numberOfLevels() > table.coreOptions().numLevels()) {
                // Paimon would pick by the files' highest level and merge by the option's, and so write no changelog.
                return compact(ref.with("num-levels", String.valueOf(levels.numberOfLevels())), bucket, messages);
            }
            // A strategy remembers a pick of everything, and may not make it again.
            Optional<CompactUnit> pick = manager.getStrategy().pick(levels.numberOfLevels(), levels.levelSortedRuns());
            boolean all = full || pick.isPresent() && pick.get().outputLevel() == levels.maxLevel();
            boolean widened = !all && pick.isPresent() && widens(pick.get());
            List<CommitMessage> prepared;
            try {
                if (all || widened) {
                    write.compact(bucket.partition(), bucket.bucket(), true);
                }
                if (full && purge) {
                    write.compact(bucket.partition(), bucket.bucket(), true);
                }
                prepared = write.prepareCommit(true, BatchWriteBuilder.COMMIT_IDENTIFIER);
            } catch (Exception e) {
                return new Outcome(0, 0, 0, widened, Main.explain(e));
            }
            messages.addAll(prepared);
            CompactIncrement done = ((CommitMessageImpl) prepared.get(0)).compactIncrement();
            int levelZero = (int) done.compactBefore().stream().filter(file -> file.level() == 0).count();
            int outputs = done.compactAfter().size() + done.newIndexFiles().size();
            return new Outcome(levelZero, done.compactBefore().size() - levelZero, outputs, widened, "");
        }
    }

    @SuppressWarnings("unchecked")
    private static MergeTreeCompactManager manager(TableWriteImpl<?> write, BucketEntry bucket) {
        AbstractFileStoreWrite<KeyValue> store = (AbstractFileStoreWrite<KeyValue>) write.getWrite();
        MergeTreeWriter writer = (MergeTreeWriter) store.writers().get(bucket.partition()).get(bucket.bucket()).writer;
        return (MergeTreeCompactManager) writer.compactManager();
    }

    private boolean widens(CompactUnit pick) {
        return widen || widenRetractions && pick.files().stream().anyMatch(file -> file.deleteRowCount().orElse(1L) > 0);
    }
}
