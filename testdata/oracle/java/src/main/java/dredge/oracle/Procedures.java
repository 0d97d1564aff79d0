package dredge.oracle;

import java.time.Duration;
import java.time.LocalDateTime;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TimeZone;
import java.util.regex.Pattern;
import org.apache.paimon.consumer.Consumer;
import org.apache.paimon.data.BinaryRow;
import org.apache.paimon.io.CompactIncrement;
import org.apache.paimon.io.DataIncrement;
import org.apache.paimon.operation.ListUnexistingFiles;
import org.apache.paimon.options.ExpireConfig;
import org.apache.paimon.table.ExpireChangelogImpl;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.sink.BatchTableCommit;
import org.apache.paimon.table.sink.CommitMessage;
import org.apache.paimon.table.sink.CommitMessageImpl;
import org.apache.paimon.table.sink.TableCommitImpl;
import org.apache.paimon.tag.TagTimeExpire;
import org.apache.paimon.utils.DateTimeUtils;
import org.apache.paimon.utils.ParameterUtils;
import org.apache.paimon.utils.ProcedureUtils;
import org.apache.paimon.utils.TimeUtils;

/**
 * Paimon's maintenance procedures and actions, without Flink: each makes the calls into Paimon's
 * core that its namesake makes. Null, zero and empty stand for an argument that was left out.
 */
@SuppressWarnings("try")
final class Procedures {
    private Procedures() {}

    private static boolean given(String argument) {
        return argument != null && !argument.isEmpty();
    }

    /** Returns how many partitions went. */
    record ExpirePartitions(
            String expirationTime, String timestampFormatter, String timestampPattern, String expireStrategy, int maxExpires)
            implements Command {
        @Override
        public Integer run(TableRef ref) {
            FileStoreTable table = ref.open().copy(ProcedureUtils.fillInPartitionOptions(
                    expireStrategy, timestampFormatter, timestampPattern, expirationTime,
                    maxExpires == 0 ? null : Integer.valueOf(maxExpires), null));
            return table.store().newPartitionExpire("", table).expire(Long.MAX_VALUE).size();
        }
    }

    record DropPartition(List<String> partitions) implements Command {
        @Override
        public Object run(TableRef ref) throws Exception {
            try (BatchTableCommit commit = ref.open().newBatchWriteBuilder().newCommit()) {
                commit.truncatePartitions(partitions.stream().map(ParameterUtils::parseCommaSeparatedKeyValues).toList());
            }
            return null;
        }
    }

    record CompactManifest() implements Command {
        @Override
        public Object run(TableRef ref) throws Exception {
            try (BatchTableCommit commit = ref.open().newBatchWriteBuilder().newCommit()) {
                commit.compactManifests();
            }
            return null;
        }
    }

    record CreateTag(String tagName, long snapshot, String timeRetained) implements Command {
        @Override
        public Object run(TableRef ref) {
            Duration retained = given(timeRetained) ? TimeUtils.parseDuration(timeRetained) : null;
            if (snapshot == 0) {
                ref.open().createTag(tagName, retained);
            } else {
                ref.open().createTag(tagName, snapshot, retained);
            }
            return null;
        }
    }

    record DeleteTag(String tagName) implements Command {
        @Override
        public Object run(TableRef ref) {
            ref.open().deleteTags(tagName);
            return null;
        }
    }

    record ExpireTags(String olderThan) implements Command {
        @Override
        public Object run(TableRef ref) {
            FileStoreTable table = ref.with("tag.time-expire-enabled", "true").open();
            TagTimeExpire expiry = table.store().newTagAutoManager(table).getTagTimeExpire();
            if (given(olderThan)) {
                expiry.withOlderThanTime(LocalDateTime.parse(olderThan.replace(' ', 'T')));
            }
            expiry.expire();
            return null;
        }
    }

    record TriggerTagAutomaticCreation() implements Command {
        @Override
        public Object run(TableRef ref) {
            FileStoreTable table = ref.open();
            table.store().newTagAutoManager(table).run();
            return null;
        }
    }

    record ExpireChangelogs(int retainMax, int retainMin, String olderThan, int maxDeletes, boolean deleteAll)
            implements Command {
        @Override
        public Object run(TableRef ref) {
            ExpireChangelogImpl expiry = (ExpireChangelogImpl) ref.open().newExpireChangelog();
            if (deleteAll) {
                expiry.expireAll();
                return null;
            }
            ExpireConfig.Builder config = ExpireConfig.builder();
            if (retainMax > 0) {
                config.changelogRetainMax(retainMax);
            }
            if (retainMin > 0) {
                config.changelogRetainMin(retainMin);
            }
            if (maxDeletes > 0) {
                config.changelogMaxDeletes(maxDeletes);
            }
            if (given(olderThan)) {
                long cutoff = DateTimeUtils.parseTimestampData(olderThan, 3, TimeZone.getDefault()).getMillisecond();
                config.changelogTimeRetain(Duration.ofMillis(Clock.currentTimeMillis() - cutoff));
            }
            expiry.config(config.build()).expire();
            return null;
        }
    }

    record ResetConsumer(String consumerId, long nextSnapshot) implements Command {
        @Override
        public Object run(TableRef ref) {
            FileStoreTable table = ref.open();
            if (nextSnapshot == 0) {
                table.consumerManager().deleteConsumer(consumerId);
            } else {
                table.snapshotManager().snapshot(nextSnapshot);
                table.consumerManager().resetConsumer(consumerId, new Consumer(nextSnapshot));
            }
            return null;
        }
    }

    record ClearConsumers(String includingConsumers, String excludingConsumers) implements Command {
        @Override
        public Object run(TableRef ref) {
            ref.open().consumerManager().clearConsumers(
                    Pattern.compile(given(includingConsumers) ? includingConsumers : ".*"),
                    given(excludingConsumers) ? Pattern.compile(excludingConsumers) : null);
            return null;
        }
    }

    record RollbackTo(String version) implements Command {
        @Override
        public Object run(TableRef ref) {
            if (version.matches("\\d+")) {
                ref.open().rollbackTo(Long.parseLong(version));
            } else {
                ref.open().rollbackTo(version);
            }
            return null;
        }
    }

    /** Unlike the action, it does not hide a failed commit. */
    record RemoveUnexistingFiles() implements Command {
        @Override
        public Object run(TableRef ref) throws Exception {
            FileStoreTable table = ref.open();
            ListUnexistingFiles lister = new ListUnexistingFiles(table);
            List<CommitMessage> messages = new ArrayList<>();
            for (BinaryRow partition : table.newScan().listPartitions()) {
                lister.list(partition).forEach((bucket, absent) -> messages.add(new CommitMessageImpl(
                        partition,
                        bucket,
                        table.coreOptions().bucket(),
                        new DataIncrement(List.of(), List.copyOf(absent.values()), List.of()),
                        CompactIncrement.emptyIncrement())));
            }
            try (TableCommitImpl commit = table.newCommit(Transaction.newUser())) {
                commit.commit(Long.MAX_VALUE, messages);
            }
            return null;
        }
    }

    /**
     * The six duties, as they follow the commit of a compaction job whose check for expired partitions
     * is due. Without compact, the job has found nothing to merge, and makes no snapshot of its own.
     */
    record Duties(boolean compact) implements Command {
        @Override
        public Object run(TableRef ref) throws Exception {
            Map<String, String> options = new HashMap<>(ref.options());
            options.putAll(Map.of("write-only", "false", "partition.expiration-check-interval", "0"));
            TableRef job = new TableRef(ref.path(), ref.branch(), options);
            if (compact) {
                new Compact(1, false).run(job);
            } else {
                Transaction.commit(job.open(), List.of());
            }
            return null;
        }
    }
}
