package dredge.oracle;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.paimon.Snapshot;
import org.apache.paimon.data.BinaryRow;
import org.apache.paimon.deletionvectors.DeletionVector;
import org.apache.paimon.deletionvectors.DeletionVectorsIndexFile;
import org.apache.paimon.index.IndexFileHandler;
import org.apache.paimon.manifest.IndexManifestEntry;
import org.apache.paimon.manifest.ManifestEntry;
import org.apache.paimon.manifest.ManifestFile;
import org.apache.paimon.manifest.ManifestFileMeta;

/** The buckets of a primary-key table in one snapshot: their files by level, and their deletion vectors. */
final class MergeTrees {
    /** A level of a bucket. They sort by bucket, and then from the newest records to the oldest. */
    record Level(String bucket, int number) {}

    /** A record, and whether a deletion vector marks it. */
    record Row(KeyedFiles.Stored stored, boolean marked) {}

    final KeyedFiles files;
    final Snapshot snapshot;
    /** By the file's name. */
    final Map<String, ManifestEntry> live = new HashMap<>();
    /** Each level's files, in the order of their least keys. */
    final Map<Level, List<ManifestEntry>> levels =
            new TreeMap<>(Comparator.comparing(Level::bucket).thenComparing(Level::number));
    final List<IndexManifestEntry> index;
    /** By the data file's name. */
    final Map<String, DeletionVector> vectors = new HashMap<>();

    MergeTrees(KeyedFiles files, Snapshot snapshot) {
        this.files = files;
        this.snapshot = snapshot;
        for (ManifestEntry entry : files.table.store().newScan().withSnapshot(snapshot).plan().files()) {
            if (live.put(entry.fileName(), entry) != null) {
                throw new IllegalStateException(entry.fileName() + " is live twice");
            }
            levels.computeIfAbsent(new Level(bucket(entry), entry.level()), level -> new ArrayList<>()).add(entry);
        }
        Comparator<ManifestEntry> byKey = Comparator.comparing(entry -> Plain.row(files.keyType, entry.minKey()), Plain::compareKeys);
        levels.values().forEach(run -> run.sort(byKey));
        IndexFileHandler handler = files.table.store().newIndexFileHandler();
        index = snapshot.indexManifest() == null ? List.of() : handler.readManifest(snapshot.indexManifest());
        index.stream().filter(MergeTrees::isVectors).forEach(entry -> vectors.putAll(handler.readAllDeletionVectors(entry)));
    }

    static boolean isVectors(IndexManifestEntry entry) {
        return entry.indexFile().indexType().equals(DeletionVectorsIndexFile.DELETION_VECTORS_INDEX);
    }

    String bucket(ManifestEntry entry) {
        return bucket(entry.partition(), entry.bucket());
    }

    String bucket(BinaryRow partition, int bucket) {
        return Plain.row(files.table.schema().logicalPartitionType(), partition) + "/" + bucket;
    }

    /** The number of a bucket's highest level, which may be empty. */
    int top(String bucket) {
        int highest = levels.keySet().stream().filter(level -> level.bucket().equals(bucket)).mapToInt(Level::number).max().orElse(0);
        return Math.max(highest, files.table.coreOptions().numLevels() - 1);
    }

    List<Row> rows(ManifestEntry entry) {
        DeletionVector vector = vectors.get(entry.fileName());
        List<Row> rows = new ArrayList<>();
        for (KeyedFiles.Stored stored : files.read(entry)) {
            rows.add(new Row(stored, vector != null && vector.isDeleted(rows.size())));
        }
        return rows;
    }

    List<Row> rows(Level level) {
        List<Row> rows = new ArrayList<>();
        levels.getOrDefault(level, List.of()).forEach(entry -> rows.addAll(rows(entry)));
        return rows;
    }

    List<ManifestEntry> entries(List<ManifestFileMeta> manifests) {
        ManifestFile reader = files.table.store().manifestFileFactory().create();
        return manifests.stream().flatMap(meta -> reader.read(meta.fileName()).stream()).toList();
    }

    /** The changelog files of this snapshot, in the order that a stream reads them. */
    List<ManifestEntry> changelog() {
        return entries(files.table.store().manifestListFactory().create().readChangelogManifests(snapshot));
    }
}
