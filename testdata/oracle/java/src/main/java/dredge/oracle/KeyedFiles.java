package dredge.oracle;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.paimon.KeyValue;
import org.apache.paimon.KeyValueFileStore;
import org.apache.paimon.deletionvectors.DeletionVector;
import org.apache.paimon.format.FileFormat;
import org.apache.paimon.format.FormatReaderFactory;
import org.apache.paimon.fs.Path;
import org.apache.paimon.io.KeyValueFileReaderFactory;
import org.apache.paimon.manifest.ManifestEntry;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.types.RowKind;
import org.apache.paimon.types.RowType;
import org.apache.paimon.utils.FileUtils;

/** Reads the files of a primary-key table one by one, with no merging and no deletion vectors. */
final class KeyedFiles {
    private static final int KNOWN_FILES = 300;
    // A file never changes, and its name is unique but for copies of its table.
    private static final Map<String, List<Stored>> KNOWN = Collections.synchronizedMap(new Recent());

    /** One record of a file. The values are {@link Plain}. */
    record Stored(List<Object> key, long sequence, RowKind kind, List<Object> values) {}

    private static final class Recent extends LinkedHashMap<String, List<Stored>> {
        private static final long serialVersionUID = 1;

        @Override
        protected boolean removeEldestEntry(Map.Entry<String, List<Stored>> eldest) {
            return size() > KNOWN_FILES;
        }
    }

    final FileStoreTable table;
    final RowType keyType;
    final RowType valueType;
    /** The columns of a new file. */
    final RowType fileType;
    /** Where the values hold the key. */
    final int[] keyColumns;

    private final KeyValueFileReaderFactory.Builder readers;
    // Other requests can push a file out of KNOWN, and what readColumns found must last.
    private final Map<String, List<Stored>> asWritten = new HashMap<>();

    KeyedFiles(FileStoreTable table) {
        this.table = table;
        this.readers = ((KeyValueFileStore) table.store()).newReaderFactoryBuilder();
        this.keyType = readers.keyType();
        this.valueType = readers.readValueType();
        this.fileType = KeyValue.schema(table.coreOptions().dataFileThinMode() ? RowType.of() : keyType, valueType);
        this.keyColumns = table.schema().projection(table.schema().trimmedPrimaryKeys());
    }

    Path path(ManifestEntry entry) {
        return table.store().pathFactory().createDataFilePathFactory(entry.partition(), entry.bucket()).toPath(entry);
    }

    /** The records of any file, under the newest schema. */
    List<Stored> read(ManifestEntry entry) {
        List<Stored> known = asWritten.getOrDefault(entry.fileName(), KNOWN.get(id(entry)));
        if (known != null) {
            return known;
        }
        List<Stored> records = new ArrayList<>();
        try {
            readers.build(entry.partition(), entry.bucket(), DeletionVector.emptyFactory())
                    .createRecordReader(entry.file())
                    .forEachRemaining(kv -> records.add(new Stored(
                            Plain.row(keyType, kv.key()), kv.sequenceNumber(), kv.valueKind(), Plain.row(valueType, kv.value()))));
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
        KNOWN.put(id(entry), records);
        return records;
    }

    /**
     * The rows of a new file, in {@link #fileType}. Paimon's own reader would pass over the key and
     * partition columns, which other readers use.
     */
    List<List<Object>> readColumns(ManifestEntry entry) throws IOException {
        FormatReaderFactory format = FileFormat.fileFormat(table.coreOptions()).createReaderFactory(fileType, fileType, List.of());
        List<List<Object>> rows = new ArrayList<>();
        FileUtils.createFormatReader(table.fileIO(), format, path(entry), null)
                .forEachRemaining(row -> rows.add(Plain.row(fileType, row)));
        List<Stored> records = rows.stream().map(this::stored).toList();
        asWritten.put(entry.fileName(), records);
        KNOWN.put(id(entry), records);
        return rows;
    }

    private Stored stored(List<Object> row) {
        int first = row.size() - valueType.getFieldCount();
        List<Object> values = row.subList(first, row.size());
        List<Object> key = first > 2 ? row.subList(0, first - 2) : Plain.project(values, keyColumns);
        return new Stored(key, (Long) row.get(first - 2), RowKind.fromByteValue((Byte) row.get(first - 1)), values);
    }

    private String id(ManifestEntry entry) {
        return entry.fileName() + " " + table.schema().id();
    }
}
