package dredge.oracle;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.IntSummaryStatistics;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.stream.LongStream;
import org.apache.paimon.Snapshot;
import org.apache.paimon.deletionvectors.Bitmap64DeletionVector;
import org.apache.paimon.deletionvectors.DeletionVector;
import org.apache.paimon.index.DeletionVectorMeta;
import org.apache.paimon.index.IndexFileMeta;
import org.apache.paimon.manifest.FileKind;
import org.apache.paimon.manifest.IndexManifestEntry;
import org.apache.paimon.manifest.ManifestEntry;
import org.apache.paimon.manifest.ManifestFileMeta;
import org.apache.paimon.manifest.ManifestList;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.types.RowType;

/** Works out all that a compaction's snapshot records from its files, and holds the snapshot to it. */
record CommitAudit(MergeTrees before, MergeTrees after, Findings findings) {
    /** Returns the snapshot's changelog files. */
    List<ManifestEntry> run() throws IOException {
        Snapshot snapshot = after.snapshot;
        ManifestList lists = table().store().manifestListFactory().create();
        List<ManifestEntry> delta = checkManifests(lists.readDeltaManifests(snapshot));
        List<ManifestEntry> changelog = checkManifests(lists.readChangelogManifests(snapshot));
        checkSnapshot(changelog);
        Map<String, Integer> totalBuckets = new HashMap<>();
        before.live.values().forEach(entry -> totalBuckets.put(before.bucket(entry), entry.totalBuckets()));
        for (ManifestEntry entry : delta) {
            findings.equal("_TOTAL_BUCKETS", entry.fileName(), entry.totalBuckets(), totalBuckets.get(after.bucket(entry)));
            ManifestEntry old = before.live.get(entry.fileName());
            if (entry.kind() == FileKind.DELETE) {
                findings.equal("removed entry", entry.fileName(), entry.identifier(), old == null ? null : old.identifier());
            } else if (old != null) {
                findings.equal("upgraded entry", entry.fileName(), entry.file(), old.file().upgrade(entry.level()));
            } else {
                new FileAudit(after.files, entry, false, findings).run();
            }
        }
        for (ManifestEntry entry : changelog) {
            findings.equal("_TOTAL_BUCKETS", entry.fileName(), entry.totalBuckets(), totalBuckets.get(after.bucket(entry)));
            findings.equal("changelog entry", entry.fileName(), entry.kind(), FileKind.ADD);
            new FileAudit(after.files, entry, true, findings).run();
        }
        checkIndex();
        return changelog;
    }

    private FileStoreTable table() {
        return after.files.table;
    }

    private void checkSnapshot(List<ManifestEntry> changelog) throws IOException {
        Snapshot snapshot = after.snapshot;
        long total = ManifestEntry.recordCount(List.copyOf(after.live.values()));
        long totalBefore = ManifestEntry.recordCount(List.copyOf(before.live.values()));
        expect("schemaId", snapshot.schemaId(), table().schema().id());
        // Old releases did not always keep the total true, and a commit can only carry it forward.
        expect("totalRecordCount", snapshot.totalRecordCount() - before.snapshot.totalRecordCount(), total - totalBefore);
        expect("deltaRecordCount", snapshot.deltaRecordCount(), total - totalBefore);
        expect("changelogRecordCount", Objects.requireNonNullElse(snapshot.changelogRecordCount(), 0L), ManifestEntry.recordCount(changelog));
        expect("changelogManifestList", snapshot.changelogManifestList() != null, !changelog.isEmpty());
        expect("watermark", snapshot.watermark(), before.snapshot.watermark());
        expect("baseManifestListSize", snapshot.baseManifestListSize(), size(snapshot.baseManifestList()));
        expect("deltaManifestListSize", snapshot.deltaManifestListSize(), size(snapshot.deltaManifestList()));
        expect("changelogManifestListSize", snapshot.changelogManifestListSize(), size(snapshot.changelogManifestList()));
    }

    /** Returns their entries. */
    private List<ManifestEntry> checkManifests(List<ManifestFileMeta> manifests) throws IOException {
        List<ManifestEntry> all = new ArrayList<>();
        for (ManifestFileMeta meta : manifests) {
            List<ManifestEntry> entries = after.entries(List.of(meta));
            long added = entries.stream().filter(entry -> entry.kind() == FileKind.ADD).count();
            IntSummaryStatistics buckets = entries.stream().mapToInt(ManifestEntry::bucket).summaryStatistics();
            IntSummaryStatistics levels = entries.stream().mapToInt(ManifestEntry::level).summaryStatistics();
            expect("size of a manifest", meta.fileSize(), size(meta.fileName()));
            expect("counts of a manifest", List.of(meta.numAddedFiles(), meta.numDeletedFiles()), List.of(added, entries.size() - added));
            expect("buckets of a manifest", Arrays.asList(meta.minBucket(), meta.maxBucket()), List.of(buckets.getMin(), buckets.getMax()));
            expect("levels of a manifest", Arrays.asList(meta.minLevel(), meta.maxLevel()), List.of(levels.getMin(), levels.getMax()));
            checkPartitions(meta, entries);
            all.addAll(entries);
        }
        return all;
    }

    private void checkPartitions(ManifestFileMeta meta, List<ManifestEntry> entries) {
        RowType type = table().schema().logicalPartitionType();
        List<Object> min = Plain.row(type, meta.partitionStats().minValues());
        List<Object> max = Plain.row(type, meta.partitionStats().maxValues());
        for (int i = 0; i < type.getFieldCount(); i++) {
            int column = i;
            List<Object> values = entries.stream()
                    .map(entry -> Plain.row(type, entry.partition()).get(column))
                    .filter(Objects::nonNull)
                    .sorted(Plain::compare)
                    .toList();
            if (!values.isEmpty()) {
                expect("partitions of a manifest", Arrays.asList(min.get(i), max.get(i)), List.of(values.get(0), values.get(values.size() - 1)));
            }
        }
    }

    private void checkIndex() throws IOException {
        findings.sameInAnyOrder("other index entries", "the index manifest", others(after), others(before));
        Set<String> buckets = new HashSet<>();
        for (IndexManifestEntry entry : after.index.stream().filter(MergeTrees::isVectors).toList()) {
            String bucket = after.bucket(entry.partition(), entry.bucket());
            expect("one file of vectors for a bucket", buckets.add(bucket), true);
            IndexFileMeta file = entry.indexFile();
            expect("kind of an index entry", entry.kind(), FileKind.ADD);
            expect("size of an index file", file.fileSize(), table().fileIO().getFileSize(table().store().newIndexFileHandler().filePath(entry)));
            expect("count of an index file", file.rowCount(), (long) file.dvRanges().size());
            for (DeletionVectorMeta range : file.dvRanges().values()) {
                ManifestEntry marked = after.live.get(range.dataFileName());
                expect("bucket of a vector's file", marked == null ? "no live file" : after.bucket(marked), bucket);
                if (marked != null && !before.index.contains(entry)) {
                    checkVector(range, marked);
                }
            }
        }
    }

    private void checkVector(DeletionVectorMeta range, ManifestEntry marked) {
        DeletionVector vector = after.vectors.get(range.dataFileName());
        long marks = LongStream.range(0, marked.file().rowCount()).filter(vector::isDeleted).count();
        expect("marks within the file", marks, vector.getCardinality());
        expect("cardinality of a vector", range.cardinality(), marks);
        expect("width of a vector", vector instanceof Bitmap64DeletionVector, table().coreOptions().deletionVectorBitmap64());
    }

    private static List<IndexManifestEntry> others(MergeTrees trees) {
        return trees.index.stream().filter(entry -> !MergeTrees.isVectors(entry)).toList();
    }

    private Long size(String manifest) throws IOException {
        return manifest == null ? null : table().fileIO().getFileSize(table().store().pathFactory().toManifestFilePath(manifest));
    }

    private void expect(String field, Object got, Object want) {
        findings.equal(field, "snapshot " + after.snapshot.id(), got, want);
    }
}
