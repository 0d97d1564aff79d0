package dredge.oracle;

import java.io.IOException;
import java.io.InputStream;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import org.apache.paimon.data.InternalMap;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.fileindex.FileIndexCommon;
import org.apache.paimon.fileindex.FileIndexFormat;
import org.apache.paimon.fileindex.FileIndexOptions;
import org.apache.paimon.fileindex.FileIndexReader;
import org.apache.paimon.fileindex.FileIndexResult;
import org.apache.paimon.fileindex.FileIndexer;
import org.apache.paimon.fileindex.bitmap.BitmapIndexResult;
import org.apache.paimon.fs.ByteArraySeekableStream;
import org.apache.paimon.fs.Path;
import org.apache.paimon.io.DataFileIndexWriter;
import org.apache.paimon.io.DataFileMeta;
import org.apache.paimon.manifest.FileSource;
import org.apache.paimon.options.Options;
import org.apache.paimon.predicate.FieldRef;
import org.apache.paimon.predicate.Predicate;
import org.apache.paimon.predicate.PredicateBuilder;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.source.DataSplit;
import org.apache.paimon.types.DataField;
import org.apache.paimon.types.DataType;
import org.apache.paimon.types.MapType;
import org.apache.paimon.types.RowType;
import org.apache.paimon.utils.InternalRowUtils;

/** Holds the index of each file that a compaction wrote to the one that Paimon builds from its rows. */
record AuditIndexes() implements Command {
    private static final int READS_FOR_AN_INDEX = 1;

    @Override
    public Findings run(TableRef ref) throws IOException {
        Audit audit = new Audit(ref);
        for (DataSplit split : audit.table.newSnapshotReader().read().dataSplits()) {
            for (DataFileMeta file : split.dataFiles()) {
                if (file.fileSource().equals(Optional.of(FileSource.COMPACT))) {
                    audit.file(DeleteRows.withoutVectors(split, file), file);
                }
            }
        }
        return audit.findings;
    }

    private static final class Audit {
        final Findings findings = new Findings();
        final FileStoreTable table;
        private final FileStoreTable unindexed;
        private final RowType type;
        private final Map<String, DataField> fields = new HashMap<>();
        /** The values of the whole table, by column. Those of a map are its entries' values. */
        private final Map<String, Set<JsonNode>> values = new HashMap<>();

        Audit(TableRef ref) throws IOException {
            table = ref.open();
            unindexed = ref.with("file-index.read.enabled", "false").open();
            type = table.rowType();
            type.getFields().forEach(field -> fields.put(field.name(), field));
            Scans.forEach(table.newReadBuilder(), Scans.plan(table), this::collect);
        }

        private void collect(InternalRow row) {
            for (int i = 0; i < type.getFieldCount(); i++) {
                Set<JsonNode> seen = values.computeIfAbsent(type.getFieldNames().get(i), name -> new LinkedHashSet<>());
                Object value = Values.field(type, row, i);
                if (value instanceof InternalMap entries && type.getTypeAt(i) instanceof MapType map) {
                    for (int at = 0; at < entries.size(); at++) {
                        seen.add(Values.toJson(map.getValueType(), InternalRowUtils.get(entries.valueArray(), at, map.getValueType())));
                    }
                } else {
                    seen.add(Values.toJson(type.getTypeAt(i), value));
                }
            }
        }

        void file(DataSplit alone, DataFileMeta file) throws IOException {
            FileIndexOptions options = table.coreOptions().indexColumnsOptions();
            DataFileIndexWriter writer = DataFileIndexWriter.create(table.fileIO(), null, type, options);
            Scans.forEach(table.newReadBuilder(), List.of(alone), writer::write);
            Map<String, Map<String, byte[]>> theirs = writer.serializeMaintainers();

            byte[] container = file.embeddedIndex();
            boolean embedded = container != null;
            findings.equal("extra files", file.fileName(), file.extraFiles(), embedded ? List.of() : List.of(file.fileName() + ".index"));
            if (!embedded) {
                try (InputStream in = table.fileIO().newInputStream(new Path(alone.bucketPath(), file.fileName() + ".index"))) {
                    container = in.readAllBytes();
                }
            }
            findings.equal("embedded", file.fileName(), embedded, container.length <= options.fileIndexInManifestThreshold());
            findings.count(embedded ? "embedded" : "sidecars", 1);

            Map<String, Map<String, byte[]>> ours;
            try (FileIndexFormat.Reader reader = FileIndexFormat.createReader(new ByteArraySeekableStream(container), type)) {
                ours = reader.readAll();
            }
            findings.equal("columns", file.fileName(), ours.keySet(), theirs.keySet());
            for (String name : theirs.keySet()) {
                Map<String, byte[]> byKind = ours.getOrDefault(name, Map.of());
                findings.equal("kinds", name, byKind.keySet(), theirs.get(name).keySet());
                for (String kind : byKind.keySet()) {
                    index(alone, name, kind, byKind.get(kind), theirs.get(name).get(kind));
                }
            }
        }

        private void index(DataSplit alone, String name, String kind, byte[] ours, byte[] theirs) throws IOException {
            // The bitmaps of Paimon's lie in the order of a hash table.
            findings.equal(kind + " bytes", name, kind.equals("bitmap") ? ours[0] == theirs[0] : Arrays.equals(ours, theirs), true);
            DataType valueType = FileIndexCommon.getFieldType(fields, name);
            FileIndexer indexer = FileIndexer.create(kind, valueType, new Options());
            FileIndexReader got = indexer.createReader(new ByteArraySeekableStream(ours), 0, ours.length);
            FileIndexReader want = indexer.createReader(new ByteArraySeekableStream(theirs), 0, theirs.length);
            FieldRef field = new FieldRef(0, name, valueType);
            findings.equal(kind + " nulls", name, rows(got.visitIsNull(field)), rows(want.visitIsNull(field)));
            findings.equal(kind + " rows", name, rows(got.visitIsNotNull(field)), rows(want.visitIsNotNull(field)));

            List<Object> absent = new ArrayList<>();
            for (JsonNode json : values.get(name.replaceFirst("\\[.*", ""))) {
                Object value = Values.fromJson(valueType, json);
                FileIndexResult result = got.visitEqual(field, value);
                findings.equal(kind + " values", name + " = " + json, rows(result), rows(want.visitEqual(field, value)));
                findings.count("probes", 1);
                if (value != null && !result.remain()) {
                    absent.add(value);
                }
            }
            findings.count(kind + " misses", absent.size());
            // An engine filters by map keys itself, and the scan by partitions.
            boolean pushed = fields.containsKey(name) && !table.partitionKeys().contains(name);
            for (int i = 0; pushed && i < Math.min(READS_FOR_AN_INDEX, absent.size()); i++) {
                Predicate filter = new PredicateBuilder(type).equal(type.getFieldIndex(name), absent.get(i));
                findings.equal("pruning", filter, count(table, alone, filter), 0L);
                findings.count(kind + " prunes", count(unindexed, alone, filter) > 0 ? 1 : 0);
            }
        }

        private static Object rows(FileIndexResult result) {
            if (!(result instanceof BitmapIndexResult bitmap)) {
                return result.remain();
            }
            List<Integer> rows = new ArrayList<>();
            bitmap.get().iterator().forEachRemaining(rows::add);
            return rows;
        }

        /** The rows that Paimon hands an engine, which has yet to test them. */
        private static long count(FileStoreTable table, DataSplit split, Predicate filter) throws IOException {
            long[] count = {0};
            Scans.forEach(table.newReadBuilder().withFilter(filter), List.of(split), row -> count[0]++);
            return count[0];
        }
    }
}
