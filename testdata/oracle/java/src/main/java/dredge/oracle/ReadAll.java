package dredge.oracle;

import java.io.IOException;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.Callable;
import org.apache.paimon.CoreOptions;
import org.apache.paimon.FileStore;
import org.apache.paimon.Snapshot;
import org.apache.paimon.fs.Path;
import org.apache.paimon.fs.local.LocalFileIO;
import org.apache.paimon.index.IndexFileHandler;
import org.apache.paimon.io.DataFilePathFactory;
import org.apache.paimon.manifest.IndexManifestEntry;
import org.apache.paimon.manifest.ManifestEntry;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.source.ScanMode;
import org.apache.paimon.table.source.Split;
import org.apache.paimon.table.source.snapshot.SnapshotReader;

/** Reads every snapshot, tag and long-lived changelog of every branch. One failing stops no other. */
record ReadAll() implements Command {
    /** Paimon keeps a folder named tag-success-file among the tags. */
    static final String TAG_NAME = "(?!success-file$).+";

    record Outcome(Digest digest, String err) {}

    /** Reads planned splits. */
    interface Digester {
        Digest digest(FileStoreTable table, List<? extends Split> splits) throws IOException;
    }

    @Override
    public Map<String, Outcome> run(TableRef ref) throws IOException {
        Map<String, Outcome> outcomes = new TreeMap<>();
        FileStoreTable main = ref.onBranch("").open();
        readBranch(ref.onBranch("main"), main.location(), outcomes);
        Path branches = new Path(main.location(), "branch");
        for (String name : suffixes(branches, "branch-", ".+")) {
            readBranch(ref.onBranch(name), new Path(branches, "branch-" + name), outcomes);
        }
        return outcomes;
    }

    private static void readBranch(TableRef ref, Path folder, Map<String, Outcome> outcomes) throws IOException {
        String branch = ref.branch();
        for (String id : suffixes(new Path(folder, "snapshot"), "snapshot-", "\\d+")) {
            String key = branch + "/snapshot-" + id;
            outcomes.put(key, attempt(() -> {
                if (!branch.equals("main")) {
                    // With scan.snapshot-id, the columns would depend on main's snapshot of that id.
                    FileStoreTable newest = ref.open();
                    return readRows(newest, newest.snapshot(Long.parseLong(id)), Scans::digest);
                }
                FileStoreTable table = ref.with("scan.snapshot-id", id).open();
                requireFiles(table, table.snapshot(Long.parseLong(id)));
                return Scans.digest(table, Scans.plan(table));
            }));
            // Apart from the rows: a branch's first snapshot may outlive its changelog files.
            Outcome changes = attempt(() -> readChangesOfSnapshot(ref.open(), Long.parseLong(id)));
            if (changes.digest() != null || !changes.err().isEmpty()) {
                outcomes.put(key + "/changelog", changes);
            }
        }
        for (String name : suffixes(new Path(folder, "tag"), "tag-", TAG_NAME)) {
            outcomes.put(branch + "/tag-" + name, attempt(() -> readTag(ref, name)));
        }
        for (String id : suffixes(new Path(folder, "changelog"), "changelog-", "\\d+")) {
            outcomes.put(branch + "/changelog-" + id, attempt(() -> {
                FileStoreTable table = ref.open();
                return readChanges(table, table.changelogManager().longLivedChangelog(Long.parseLong(id)), Scans::digest);
            }));
        }
    }

    static Outcome attempt(Callable<Digest> read) {
        try {
            return new Outcome(read.call(), "");
        } catch (Exception e) {
            return new Outcome(null, Main.explain(e));
        }
    }

    /** Lists names ourselves, since Paimon's listings parse every file and fail as a whole. */
    static List<String> suffixes(Path folder, String prefix, String pattern) throws IOException {
        return Arrays.stream(LocalFileIO.create().listStatus(folder))
                .map(status -> status.getPath().getName())
                .filter(name -> name.matches(prefix + pattern))
                .map(name -> name.substring(prefix.length()))
                .toList();
    }

    /** With scan.tag-name, Paimon 1.4 would look among main's tags. */
    private static Digest readTag(TableRef ref, String name) throws IOException {
        FileStoreTable newest = ref.open();
        return readRows(newest, newest.tagManager().getOrThrow(name).trimToSnapshot(), Scans::digest);
    }

    /** Plans as a batch scan does, under the snapshot's own schema. */
    static Digest readRows(FileStoreTable newest, Snapshot snapshot, Digester digester) throws IOException {
        FileStoreTable table = snapshot.schemaId() == newest.schema().id()
                ? newest
                : newest.copy(newest.schemaManager().schema(snapshot.schemaId()).copy(newest.options()));
        requireFiles(table, snapshot);
        SnapshotReader reader = table.newSnapshotReader().withSnapshot(snapshot).onlyReadRealBuckets();
        if (!table.primaryKeys().isEmpty() && table.coreOptions().batchScanSkipLevel0()) {
            reader.withLevelFilter(level -> level > 0);
        }
        return digester.digest(table, reader.read().splits());
    }

    /** Demands the files that a plain read skips: indexes, statistics, level 0, postponed buckets. */
    private static void requireFiles(FileStoreTable table, Snapshot snapshot) throws IOException {
        FileStore<?> store = table.store();
        for (ManifestEntry entry : store.newScan().withSnapshot(snapshot).plan().files()) {
            DataFilePathFactory paths =
                    store.pathFactory().createDataFilePathFactory(entry.partition(), entry.bucket());
            for (Path path : entry.file().collectFiles(paths)) {
                table.fileIO().getFileStatus(path);
            }
        }
        if (snapshot.indexManifest() != null) {
            IndexFileHandler index = store.newIndexFileHandler();
            for (IndexManifestEntry entry : index.readManifest(snapshot.indexManifest())) {
                table.fileIO().getFileStatus(index.filePath(entry));
            }
        }
        store.newStatsFileHandler().readStats(snapshot);
    }

    private static Digest readChangesOfSnapshot(FileStoreTable table, long id) throws IOException {
        Snapshot snapshot = table.snapshot(id);
        return snapshot.changelogManifestList() == null ? null : readChanges(table, snapshot, Scans::digest);
    }

    /** What a streaming reader gets: changelog files, or with no producer the appended files. */
    static Digest readChanges(FileStoreTable table, Snapshot snapshot, Digester digester) throws IOException {
        boolean appended = table.coreOptions().changelogProducer() == CoreOptions.ChangelogProducer.NONE
                && snapshot.commitKind() == Snapshot.CommitKind.APPEND;
        ScanMode mode = appended ? ScanMode.DELTA : ScanMode.CHANGELOG;
        return digester.digest(table, table.newSnapshotReader().withSnapshot(snapshot).withMode(mode).read().splits());
    }
}
