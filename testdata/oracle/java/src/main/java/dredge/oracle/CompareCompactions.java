package dredge.oracle;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.Predicate;
import org.apache.paimon.Snapshot;
import org.apache.paimon.manifest.ManifestEntry;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.paimon.types.DataType;

/**
 * Compares what became of two copies of a primary-key table since they parted, and audits the
 * compactions of the first. Go's Twin type documents the components.
 */
record CompareCompactions(String path, long parted, long seed, List<JsonNode> expired, boolean sameRows)
        implements Command {
    /** A copy's newest state, and the files that its compactions wrote. */
    private record Side(MergeTrees trees, List<ManifestEntry> written, List<ManifestEntry> changelog) {}

    private record Change(String bucket, int level, KeyedFiles.Stored stored) {
        KeyedInvariants.Key key() {
            return new KeyedInvariants.Key(bucket, stored.key());
        }
    }

    @Override
    public Findings run(TableRef ref) throws IOException {
        Findings findings = new Findings();
        KeyedFiles ourFiles = new KeyedFiles(ref.open());
        KeyedFiles theirFiles = new KeyedFiles(new TableRef(path, ref.branch(), ref.options()).open());
        MergeTrees start = new MergeTrees(ourFiles, ourFiles.table.snapshot(parted));
        Side ours = follow(ourFiles, start, findings);
        Side theirs = follow(theirFiles, start, null);

        findings.equal("upgrades", "the levels of the files that remain", remaining(start, ours.trees()), remaining(start, theirs.trees()));
        Set<KeyedInvariants.Key> moved = new KeyedInvariants(start, ours.trees(), isExpired(ourFiles), findings).movedUpExpired();
        List<List<Object>> hidden = compareLevels(start, ours.trees(), theirs.trees(), moved, findings);
        compareChangelogs(start, ours, theirs, moved, findings);
        new KeyedReads(ourFiles, theirFiles, hidden, findings).run(ours.written(), sameRows ? start.snapshot : null, RandomValues.random(seed));
        countWork(start, ours, findings);
        list(ours, findings.ours());
        list(theirs, findings.theirs());
        return findings;
    }

    /** Goes through the snapshots after the start, and audits each compaction unless findings is null. */
    private Side follow(KeyedFiles files, MergeTrees start, Findings findings) throws IOException {
        List<ManifestEntry> written = new ArrayList<>();
        List<ManifestEntry> changelog = new ArrayList<>();
        MergeTrees trees = start;
        for (long id = parted + 1; id <= Describe.latestSnapshot(files.table); id++) {
            MergeTrees before = trees;
            trees = new MergeTrees(files, files.table.snapshot(id));
            if (trees.snapshot.commitKind() != Snapshot.CommitKind.COMPACT) {
                continue;
            }
            trees.levels.values().forEach(run -> run.stream().filter(entry -> !before.live.containsKey(entry.fileName())).forEach(written::add));
            if (findings == null) {
                for (ManifestEntry entry : trees.changelog()) {
                    // Under sequence.snapshot-ordering, Paimon's reader would hide the stored sequence numbers.
                    files.readColumns(entry);
                    changelog.add(entry);
                }
            } else {
                changelog.addAll(new CommitAudit(before, trees, findings).run());
                new KeyedInvariants(before, trees, isExpired(files), findings).run();
            }
        }
        return new Side(trees, written, changelog);
    }

    private Predicate<List<Object>> isExpired(KeyedFiles files) {
        if (files.table.coreOptions().recordLevelExpireTime() == null) {
            return values -> false;
        }
        int column = Values.indexOf(files.valueType, files.table.coreOptions().recordLevelTimeField());
        DataType type = files.valueType.getTypeAt(column);
        Set<Object> times = new HashSet<>(expired.stream().map(time -> Values.fromJson(type, time)).toList());
        return values -> times.contains(values.get(column));
    }

    private static Map<String, Integer> remaining(MergeTrees start, MergeTrees now) {
        Map<String, Integer> levels = new TreeMap<>();
        now.live.forEach((name, entry) -> levels.put(name, entry.level()));
        levels.keySet().retainAll(start.live.keySet());
        return levels;
    }

    /**
     * Paimon looks up no expired row, so it marks none, and a key that is written again has two rows.
     * dredge marks such a row, and the old row of a moved key. Returns the rows that only it has marked.
     */
    private List<List<Object>> compareLevels(
            MergeTrees start, MergeTrees ours, MergeTrees theirs, Set<KeyedInvariants.Key> moved, Findings findings) {
        Predicate<List<Object>> isExpired = isExpired(ours.files);
        List<List<Object>> hidden = new ArrayList<>();
        Set<MergeTrees.Level> levels = new LinkedHashSet<>(ours.levels.keySet());
        levels.addAll(theirs.levels.keySet());
        for (MergeTrees.Level level : levels) {
            if (level.number() == 0) {
                findings.sameInAnyOrder("records", level, appended(start, ours, level), appended(start, theirs, level));
                continue;
            }
            List<MergeTrees.Row> got = ours.rows(level);
            List<MergeTrees.Row> want = theirs.rows(level);
            findings.sameInOrder("records", level, got.stream().map(MergeTrees.Row::stored).toList(), want.stream().map(MergeTrees.Row::stored).toList());
            for (int i = 0; i < Math.min(got.size(), want.size()); i++) {
                KeyedFiles.Stored stored = want.get(i).stored();
                if (got.get(i).marked() && !want.get(i).marked()
                        && (isExpired.test(stored.values()) && isWrittenAgain(start, level, stored)
                                || moved.contains(new KeyedInvariants.Key(level.bucket(), stored.key())))) {
                    want.set(i, got.get(i));
                    hidden.add(stored.values());
                }
            }
            findings.sameInOrder("marked keys", level, markedKeys(got), markedKeys(want));
        }
        findings.count("expired rows marked", hidden.size());
        return hidden;
    }

    private static boolean isWrittenAgain(MergeTrees start, MergeTrees.Level level, KeyedFiles.Stored stored) {
        return start.rows(new MergeTrees.Level(level.bucket(), 0)).stream().anyMatch(row -> row.stored().key().equals(stored.key()));
    }

    /** The records of each file in a level that is newer than the start. */
    private static List<List<MergeTrees.Row>> appended(MergeTrees start, MergeTrees now, MergeTrees.Level level) {
        return now.levels.getOrDefault(level, List.of()).stream().filter(entry -> !start.live.containsKey(entry.fileName())).map(now::rows).toList();
    }

    private static List<List<Object>> markedKeys(List<MergeTrees.Row> rows) {
        return rows.stream().filter(MergeTrees.Row::marked).map(row -> row.stored().key()).toList();
    }

    private void compareChangelogs(MergeTrees start, Side ours, Side theirs, Set<KeyedInvariants.Key> moved, Findings findings) {
        List<Change> got = changes(ours).stream().filter(change -> !moved.contains(change.key())).toList();
        List<Change> want = new ArrayList<>(changes(theirs));
        // Under row-deduplicate, Paimon takes some equal maps for different ones, and reports an update that dredge does not.
        if (!got.equals(want) && start.files.table.coreOptions().changelogRowDeduplicate() && start.files.valueType.asSQLString().contains("MAP<")) {
            Set<KeyedInvariants.Key> unchanged = new KeyedInvariants(start, theirs.trees(), isExpired(start.files), findings).unchanged();
            int all = want.size();
            want.removeIf(change -> unchanged.contains(change.key()) && !got.contains(change));
            findings.count("changelog records that only Paimon writes for equal maps", all - want.size());
        }
        findings.sameInOrder("changelog", "the changes by bucket", got, want);
    }

    private static List<Change> changes(Side side) {
        return side.changelog().stream()
                .sorted(Comparator.comparing(entry -> side.trees().bucket(entry)))
                .flatMap(entry -> side.trees().files.read(entry).stream().map(stored -> new Change(side.trees().bucket(entry), entry.level(), stored)))
                .toList();
    }

    private static void countWork(MergeTrees start, Side side, Findings findings) {
        MergeTrees now = side.trees();
        findings.count("files written", side.written().size());
        start.live.forEach((name, old) -> {
            ManifestEntry entry = now.live.get(name);
            if (entry != null && entry.level() != old.level()) {
                findings.count(now.vectors.containsKey(name) ? "upgrades with a vector" : "upgrades", 1);
            }
            if (entry != null && now.vectors.containsKey(name)) {
                long had = start.vectors.containsKey(name) ? start.vectors.get(name).getCardinality() : 0;
                findings.count("marks", now.vectors.get(name).getCardinality() - had);
            }
            if (entry == null && start.vectors.containsKey(name)) {
                findings.count("vectors applied", 1);
            }
        });
        for (ManifestEntry entry : side.written()) {
            if (entry.level() < now.top(now.bucket(entry))) {
                findings.count("files written below the top", 1);
                findings.count("retractions kept", entry.file().deleteRowCount().orElse(0L));
                countHits(start, entry, now.files.read(entry), findings);
            }
        }
    }

    /** Counts the records of higher levels that a lookup for a new file's keys meets. */
    private static void countHits(MergeTrees start, ManifestEntry entry, List<KeyedFiles.Stored> records, Findings findings) {
        if (!start.files.table.coreOptions().needLookup()) {
            return;
        }
        Set<List<Object>> keys = new HashSet<>(records.stream().map(KeyedFiles.Stored::key).toList());
        for (MergeTrees.Level level : start.levels.keySet()) {
            if (level.bucket().equals(start.bucket(entry)) && level.number() > entry.level()) {
                start.rows(level).stream()
                        .filter(row -> keys.contains(row.stored().key()))
                        .forEach(row -> findings.count(row.marked() ? "lookups of a marked row" : "lookup hits", 1));
            }
        }
    }

    private static void list(Side side, List<Findings.NewFile> files) {
        KeyedFiles table = side.trees().files;
        side.written().forEach(entry -> files.add(new Findings.NewFile(table.path(entry).toUri().getPath(), entry.level(), false)));
        side.changelog().forEach(entry -> files.add(new Findings.NewFile(table.path(entry).toUri().getPath(), entry.level(), true)));
    }
}
