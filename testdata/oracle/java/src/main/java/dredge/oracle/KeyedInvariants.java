package dredge.oracle;

import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Predicate;
import java.util.stream.IntStream;
import org.apache.paimon.CoreOptions;
import org.apache.paimon.manifest.ManifestEntry;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.source.DataSplit;
import org.apache.paimon.table.source.ScanMode;
import org.apache.paimon.types.RowKind;

/**
 * Checks what readers take on trust after a compaction, with no other compaction to compare it to.
 * Paimon looks up no record that has expired and reports none, so those are left out.
 */
record KeyedInvariants(MergeTrees before, MergeTrees after, Predicate<List<Object>> expired, Findings findings) {
    record Key(String bucket, List<Object> key) {}

    void run() throws IOException {
        checkLevels();
        CoreOptions.ChangelogProducer producer = options().changelogProducer();
        if (producer == CoreOptions.ChangelogProducer.LOOKUP || producer == CoreOptions.ChangelogProducer.FULL_COMPACTION) {
            replay(producer == CoreOptions.ChangelogProducer.FULL_COMPACTION);
        }
    }

    private CoreOptions options() {
        return after.files.table.coreOptions();
    }

    /** For options that Paimon 1 does not have. */
    private boolean isSet(String key) {
        return Boolean.parseBoolean(options().toMap().get(key));
    }

    private void checkLevels() {
        boolean unmerged = options().deletionVectorsEnabled() || options().mergeEngine() == CoreOptions.MergeEngine.FIRST_ROW;
        Set<Key> seen = new HashSet<>();
        for (MergeTrees.Level level : after.levels.keySet()) {
            List<Object> previous = null;
            for (MergeTrees.Row row : level.number() == 0 ? List.<MergeTrees.Row>of() : after.rows(level)) {
                KeyedFiles.Stored stored = row.stored();
                if (previous != null && Plain.compareKeys(previous, stored.key()) >= 0) {
                    findings.fault("sorted run", "%s has %s after %s", level, stored.key(), previous);
                }
                previous = stored.key();
                if (stored.kind().isRetract() && (options().deletionVectorsEnabled() || level.number() == after.top(level.bucket()))) {
                    findings.fault("no retraction", "%s has %s", level, stored);
                }
                if (unmerged && !row.marked() && !expired.test(stored.values()) && !seen.add(new Key(level.bucket(), stored.key()))) {
                    findings.fault("one row for a key", "%s repeats %s", level, stored.key());
                }
            }
        }
    }

    /** Applies the changelog, as a stream reads it, to the rows that a stream had before. */
    private void replay(boolean topOnly) throws IOException {
        FileStoreTable table = after.files.table;
        Map<Key, List<Object>> rows = streamed(before, topOnly);
        for (DataSplit split : table.newSnapshotReader().withSnapshot(after.snapshot).withMode(ScanMode.CHANGELOG).read().dataSplits()) {
            String bucket = after.bucket(split.partition(), split.bucket());
            Scans.forEach(table.newReadBuilder(), List.of(split), change -> {
                List<Object> values = Plain.row(after.files.valueType, change);
                Key key = new Key(bucket, Plain.project(values, after.files.keyColumns));
                RowKind kind = change.getRowKind();
                List<Object> old = kind.isAdd() ? rows.put(key, reported(values)) : rows.remove(key);
                // Under first-row, a new key's record keeps its kind.
                boolean update = kind == RowKind.UPDATE_AFTER && options().mergeEngine() != CoreOptions.MergeEngine.FIRST_ROW;
                if (update && isSet("changelog-producer.ignore-update-before")) {
                    findings.equal("replay", "whether an update finds a row", old != null, true);
                } else {
                    findings.equal("replay", "the row before a change of kind " + kind, old, kind.isAdd() ? null : reported(values));
                }
                findings.count("changelog records", 1);
            });
        }
        Map<Key, List<Object>> want = streamed(after, topOnly);
        rows.keySet().removeAll(movedUpExpired());
        if (isSet("changelog-producer.ignore-delete")) {
            rows.keySet().retainAll(want.keySet());
        }
        if (!topOnly) {
            forgiveFolding(rows, want);
        }
        findings.sameInAnyOrder("replay", "the rows after the changelog", List.copyOf(rows.values()), List.copyOf(want.values()));
    }

    /**
     * In lookup mode, Paimon gives even a lone record to an engine that folds, which may drop values,
     * such as those of a sequence group with a null sequence. The changelog then lacks values of a
     * file that moved up as it was, and does not report the ones that a later rewrite drops.
     */
    private void forgiveFolding(Map<Key, List<Object>> replayed, Map<Key, List<Object>> stored) {
        CoreOptions.MergeEngine engine = options().mergeEngine();
        if (engine != CoreOptions.MergeEngine.PARTIAL_UPDATE && engine != CoreOptions.MergeEngine.AGGREGATE) {
            return;
        }
        Set<Key> lone = new HashSet<>(stored.keySet());
        lone.retainAll(replayed.keySet());
        for (ManifestEntry entry : before.live.values()) {
            if (entry.level() == 0 && !after.live.containsKey(entry.fileName())) {
                before.files.read(entry).forEach(record -> lone.remove(new Key(before.bucket(entry), record.key())));
            }
        }
        for (Key key : lone) {
            List<Object> a = replayed.get(key);
            List<Object> b = stored.get(key);
            if (IntStream.range(0, a.size()).allMatch(i -> a.get(i) == null || b.get(i) == null || a.get(i).equals(b.get(i)))) {
                stored.put(key, a);
            }
        }
    }

    /**
     * The keys of expired records that moved to a middle level with their file, since its statistics do
     * not show them. With deletion vectors a query gets them, so dredge marks and logs what they replace.
     */
    Set<Key> movedUpExpired() {
        Set<Key> keys = new HashSet<>();
        for (ManifestEntry entry : options().deletionVectorsEnabled() ? before.live.values() : List.<ManifestEntry>of()) {
            ManifestEntry moved = after.live.get(entry.fileName());
            if (entry.level() == 0 && moved != null && moved.level() > 0 && moved.level() < after.top(after.bucket(entry))) {
                before.files.read(entry).stream()
                        .filter(stored -> expired.test(stored.values()))
                        .forEach(stored -> keys.add(new Key(before.bucket(entry), stored.key())));
            }
        }
        return keys;
    }

    /** The keys whose rows a stream should hear no change of, under row-deduplicate. */
    Set<Key> unchanged() {
        boolean topOnly = options().changelogProducer() == CoreOptions.ChangelogProducer.FULL_COMPACTION;
        Map<Key, List<Object>> rows = streamed(before, topOnly);
        rows.entrySet().retainAll(streamed(after, topOnly).entrySet());
        return rows.keySet();
    }

    /** The rows of a stream's first scan: of each key, the record in the lowest level that it reads. */
    private Map<Key, List<Object>> streamed(MergeTrees trees, boolean topOnly) {
        Map<Key, KeyedFiles.Stored> newest = new HashMap<>();
        for (MergeTrees.Level level : trees.levels.keySet()) {
            if (topOnly ? level.number() == trees.top(level.bucket()) : level.number() > 0) {
                trees.rows(level).stream()
                        .filter(row -> !row.marked() && !expired.test(row.stored().values()))
                        .forEach(row -> newest.putIfAbsent(new Key(level.bucket(), row.stored().key()), row.stored()));
            }
        }
        Map<Key, List<Object>> rows = new HashMap<>();
        newest.forEach((key, stored) -> {
            if (stored.kind().isAdd()) {
                rows.put(key, reported(stored.values()));
            }
        });
        return rows;
    }

    /** A row without the columns whose changes the table asks not to hear of. */
    private List<Object> reported(List<Object> values) {
        if (!options().changelogRowDeduplicate()) {
            return values;
        }
        List<Object> kept = new ArrayList<>(values);
        options().changelogRowDeduplicateIgnoreFields().forEach(name -> kept.set(Values.indexOf(after.files.valueType, name), null));
        return kept;
    }
}
