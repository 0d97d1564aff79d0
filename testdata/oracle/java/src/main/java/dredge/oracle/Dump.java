package dredge.oracle;

import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;
import java.util.concurrent.Callable;
import org.apache.paimon.Snapshot;
import org.apache.paimon.data.BinaryRow;
import org.apache.paimon.fs.Path;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.tag.Tag;

/** Reports all that maintenance can change in each branch. Go's State type documents the components. */
record Dump() implements Command {
    record Branch(
            Map<String, Root> roots,
            List<String> partitions,
            Map<String, Long> consumers,
            Map<String, String> hints,
            long earliest,
            long latest) {}

    record Root(long id, Facts facts, String created, String retained, ReadAll.Outcome rows, ReadAll.Outcome changes) {}

    record Facts(
            String kind,
            long schema,
            Long totalRecords,
            Long deltaRecords,
            Long watermark,
            String statistics,
            String index) {}

    private static final ReadAll.Outcome NOTHING = new ReadAll.Outcome(null, "");

    /** What reading a snapshot's files gives. */
    private record Content(Facts facts, ReadAll.Outcome rows) {}

    @Override
    public Map<String, Branch> run(TableRef ref) throws IOException {
        // The smallest splits are those that snapshots share most.
        TableRef table = ref.with("source.split.target-size", "1 b");
        KnownRoots disk = new KnownRoots(ref.path());
        Map<String, Branch> branches = new TreeMap<>();
        branches.put("main", branch(table.onBranch("main").open(disk), disk));
        for (String name : ReadAll.suffixes(new Path(ref.path(), "branch"), "branch-", ".+")) {
            branches.put(name, branch(table.onBranch(name).open(disk), disk));
        }
        return branches;
    }

    private static Branch branch(FileStoreTable table, KnownRoots disk) throws IOException {
        Path folder = table.snapshotManager().snapshotDirectory().getParent();
        Map<String, Root> roots = new TreeMap<>();
        for (String id : ReadAll.suffixes(new Path(folder, "snapshot"), "snapshot-", "\\d+")) {
            Snapshot snapshot = table.snapshot(Long.parseLong(id));
            Content content = content(table, disk, snapshot);
            ReadAll.Outcome changes = snapshot.changelogManifestList() == null ? NOTHING : changes(table, disk, snapshot);
            roots.put("snapshot-" + id, new Root(snapshot.id(), content.facts(), "", "", content.rows(), changes));
        }
        for (String name : ReadAll.suffixes(new Path(folder, "tag"), "tag-", ReadAll.TAG_NAME)) {
            Tag tag = table.tagManager().getOrThrow(name);
            Content content = content(table, disk, tag.trimToSnapshot());
            String created = Objects.toString(tag.getTagCreateTime(), "");
            String retained = Objects.toString(tag.getTagTimeRetained(), "");
            roots.put("tag-" + name, new Root(tag.id(), content.facts(), created, retained, content.rows(), NOTHING));
        }
        for (String id : ReadAll.suffixes(new Path(folder, "changelog"), "changelog-", "\\d+")) {
            Snapshot changelog = table.changelogManager().longLivedChangelog(Long.parseLong(id));
            roots.put("changelog-" + id, new Root(changelog.id(), null, "", "", NOTHING, changes(table, disk, changelog)));
        }
        Map<String, String> hints = new TreeMap<>();
        for (String hint : List.of("snapshot/EARLIEST", "snapshot/LATEST", "changelog/EARLIEST", "changelog/LATEST")) {
            Path path = new Path(folder, hint);
            if (table.fileIO().exists(path)) {
                hints.put(hint, table.fileIO().readFileUtf8(path));
            }
        }
        return new Branch(
                roots,
                partitions(table, disk),
                table.consumerManager().consumers(),
                hints,
                Objects.requireNonNullElse(table.snapshotManager().earliestSnapshotId(), 0L),
                Describe.latestSnapshot(table));
    }

    private static Content content(FileStoreTable table, KnownRoots disk, Snapshot snapshot) throws IOException {
        return disk.read("content " + snapshot.toJson(), Content.class, () -> new Content(
                facts(table, snapshot), attempt(() -> ReadAll.readRows(table, snapshot, KnownSplits::digest))));
    }

    private static ReadAll.Outcome changes(FileStoreTable table, KnownRoots disk, Snapshot snapshot) throws IOException {
        return disk.read("changes " + snapshot.toJson(), ReadAll.Outcome.class,
                () -> attempt(() -> ReadAll.readChanges(table, snapshot, KnownSplits::digest)));
    }

    /** A failure reads the same in every copy of the table, whichever of its lost files Paimon met first. */
    private static ReadAll.Outcome attempt(Callable<Digest> read) {
        ReadAll.Outcome outcome = ReadAll.attempt(read);
        return outcome.err().contains("FileNotFoundException") ? new ReadAll.Outcome(null, "a file is missing") : outcome;
    }

    private static Facts facts(FileStoreTable table, Snapshot snapshot) {
        return new Facts(
                snapshot.commitKind().name(),
                snapshot.schemaId(),
                snapshot.totalRecordCount(),
                snapshot.deltaRecordCount(),
                snapshot.watermark(),
                snapshot.statistics(),
                index(table, snapshot));
    }

    private static String index(FileStoreTable table, Snapshot snapshot) {
        if (snapshot.indexManifest() == null) {
            return "";
        }
        try {
            return String.join(" ", table.store().newIndexFileHandler().readManifest(snapshot.indexManifest()).stream()
                    .map(entry -> entry.indexFile().indexType() + text(table, entry.partition()) + entry.bucket()
                            + ":" + entry.indexFile().rowCount())
                    .sorted()
                    .toList());
        } catch (RuntimeException e) {
            return "unreadable";
        }
    }

    private static List<String> partitions(FileStoreTable table, KnownRoots disk) throws IOException {
        Snapshot newest = table.snapshotManager().latestSnapshot();
        if (newest == null) {
            return List.of();
        }
        return List.of(disk.read("partitions " + newest.toJson(), String[].class, () -> {
            try {
                return table.store().newScan().withSnapshot(newest).readPartitionEntries().stream()
                        .map(entry -> text(table, entry.partition())
                                + " has " + entry.recordCount() + " records in " + entry.fileCount() + " files")
                        .sorted()
                        .toArray(String[]::new);
            } catch (RuntimeException e) {
                return new String[] {"unreadable"};
            }
        }));
    }

    private static String text(FileStoreTable table, BinaryRow partition) {
        return Values.toJson(table.schema().logicalPartitionType(), partition).toString();
    }
}
