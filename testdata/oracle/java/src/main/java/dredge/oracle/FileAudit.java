package dredge.oracle;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.LongSummaryStatistics;
import java.util.Objects;
import java.util.Optional;
import org.apache.paimon.CoreOptions;
import org.apache.paimon.data.BinaryString;
import org.apache.paimon.data.Decimal;
import org.apache.paimon.format.SimpleColStats;
import org.apache.paimon.io.DataFileMeta;
import org.apache.paimon.manifest.FileSource;
import org.apache.paimon.manifest.ManifestEntry;
import org.apache.paimon.schema.TableSchema;
import org.apache.paimon.statistics.SimpleColStatsCollector;
import org.apache.paimon.stats.SimpleStats;
import org.apache.paimon.types.DataType;
import org.apache.paimon.types.DataTypeChecks;
import org.apache.paimon.types.DataTypeFamily;
import org.apache.paimon.types.RowType;
import org.apache.paimon.utils.StatsCollectorFactories;

/** Works out the manifest entry of a file that a compaction wrote, from the file, and holds the real entry to it. */
record FileAudit(KeyedFiles files, ManifestEntry entry, boolean changelog, Findings findings) {
    private static final Bounds NONE = new Bounds(null, null, null);
    private static final int LONGEST_BOUND = 1024;
    private static final long CLOCK_SLACK_MILLIS = 3_600_000;

    private record Bounds(Object min, Object max, Long nulls) {}

    void run() throws IOException {
        List<List<Object>> rows = files.readColumns(entry);
        if (rows.isEmpty()) {
            findings.fault("file", "%s has no rows", entry.fileName());
            return;
        }
        List<KeyedFiles.Stored> records = files.read(entry);
        checkRecords(records);
        checkFields(records);
        checkStatistics(rows);
    }

    private void checkRecords(List<KeyedFiles.Stored> records) {
        TableSchema schema = files.table.schema();
        int[] partitionColumns = schema.projection(schema.partitionKeys());
        List<Object> partition = Plain.row(schema.logicalPartitionType(), entry.partition());
        List<Object> previous = null;
        for (KeyedFiles.Stored record : records) {
            expect("key columns", record.key(), Plain.project(record.values(), files.keyColumns));
            expect("partition columns", Plain.project(record.values(), partitionColumns), partition);
            // An update is two records in a changelog.
            if (previous != null && Plain.compareKeys(previous, record.key()) >= (changelog ? 1 : 0)) {
                findings.fault("key order", "%s has %s after %s", entry.fileName(), record.key(), previous);
            }
            previous = record.key();
        }
    }

    private void checkFields(List<KeyedFiles.Stored> records) throws IOException {
        DataFileMeta file = entry.file();
        CoreOptions options = files.table.coreOptions();
        LongSummaryStatistics sequences = records.stream().mapToLong(KeyedFiles.Stored::sequence).summaryStatistics();
        expect("_FILE_NAME", file.fileName().startsWith(changelog ? options.changelogFilePrefix() : options.dataFilePrefix()), true);
        expect("_FILE_SIZE", file.fileSize(), files.table.fileIO().getFileSize(files.path(entry)));
        expect("_ROW_COUNT", file.rowCount(), sequences.getCount());
        expect("_DELETE_ROW_COUNT", file.deleteRowCount(), Optional.of(records.stream().filter(r -> r.kind().isRetract()).count()));
        expect("_MIN_KEY", Plain.row(files.keyType, file.minKey()), records.get(0).key());
        expect("_MAX_KEY", Plain.row(files.keyType, file.maxKey()), records.get(records.size() - 1).key());
        expect("_MIN_SEQUENCE_NUMBER", file.minSequenceNumber(), sequences.getMin());
        expect("_MAX_SEQUENCE_NUMBER", file.maxSequenceNumber(), sequences.getMax());
        expect("_SCHEMA_ID", file.schemaId(), files.table.schema().id());
        expect("_FILE_SOURCE", file.fileSource(), Optional.of(changelog ? FileSource.APPEND : FileSource.COMPACT));
        expect("_CREATION_TIME", Math.abs(System.currentTimeMillis() - file.creationTimeEpochMillis()) < CLOCK_SLACK_MILLIS, true);
        expect("_EXTRA_FILES", file.extraFiles(), List.of());
        expect("_EMBEDDED_FILE_INDEX", file.embeddedIndex(), null);
        expect("_EXTERNAL_PATH", file.externalPath(), Optional.empty());
        expect("_FIRST_ROW_ID", file.firstRowId(), null);
        expect("_WRITE_COLS", file.writeCols(), null);
    }

    private void checkStatistics(List<List<Object>> rows) {
        CoreOptions options = files.table.coreOptions();
        String mode = options.statsModePerLevel().getOrDefault(entry.level(), options.statsMode());
        if (changelog && options.changelogFileStatsMode() != null) {
            mode = options.changelogFileStatsMode();
        }
        boolean thin = options.dataFileThinMode();
        SimpleColStatsCollector[] modes = SimpleColStatsCollector.create(StatsCollectorFactories.createStatsFactories(
                mode, options, files.fileType.getFieldNames(), thin ? files.keyType.getFieldNames() : List.of()));
        int firstValue = files.fileType.getFieldCount() - files.valueType.getFieldCount();

        List<Bounds> keys = decode(files.keyType, entry.file().keyStats());
        for (int i = 0; i < keys.size(); i++) {
            int column = thin ? firstValue + files.keyColumns[i] : i;
            checkColumn("_KEY_STATS", keys.get(i), rows, column, modes[column]);
        }
        List<String> all = files.valueType.getFieldNames();
        List<String> listed = Objects.requireNonNullElse(entry.file().valueStatsCols(), all);
        List<Bounds> values = decode(files.valueType.project(listed), entry.file().valueStats());
        List<String> withStatistics = new ArrayList<>();
        for (int i = 0; i < all.size(); i++) {
            Bounds got = listed.contains(all.get(i)) ? values.get(listed.indexOf(all.get(i))) : NONE;
            checkColumn("_VALUE_STATS", got, rows, firstValue + i, modes[firstValue + i]);
            if (!got.equals(NONE)) {
                withStatistics.add(all.get(i));
            }
        }
        boolean dense = options.statsDenseStore() && !withStatistics.equals(all);
        expect("_VALUE_STATS_COLS", entry.file().valueStatsCols(), dense ? withStatistics : null);
    }

    private List<Bounds> decode(RowType type, SimpleStats stats) {
        expect("width of statistics", stats.minValues().getFieldCount(), type.getFieldCount());
        List<Object> min = Plain.row(type, stats.minValues());
        List<Object> max = Plain.row(type, stats.maxValues());
        List<Bounds> bounds = new ArrayList<>();
        for (int i = 0; i < type.getFieldCount(); i++) {
            bounds.add(new Bounds(min.get(i), max.get(i), stats.nullCounts().isNullAt(i) ? null : stats.nullCounts().getLong(i)));
        }
        return bounds;
    }

    private void checkColumn(String field, Bounds got, List<List<Object>> rows, int column, SimpleColStatsCollector mode) {
        DataType type = files.fileType.getTypeAt(column);
        List<Object> values = rows.stream().map(row -> row.get(column)).filter(Objects::nonNull).toList();
        Bounds want = type.is(DataTypeFamily.CONSTRUCTED) ? NONE : bounds(type, values, rows.size() - values.size(), mode);
        // Parquet writers may widen a bound of zero to take in both zeros.
        boolean same = Objects.equals(got.nulls(), want.nulls())
                && (Objects.equals(got.min(), want.min()) || isOneOf(got.min(), -0.0, -0.0f) && isOneOf(want.min(), 0.0, 0.0f))
                && (Objects.equals(got.max(), want.max()) || isOneOf(got.max(), 0.0, 0.0f) && isOneOf(want.max(), -0.0, -0.0f));
        if (!same) {
            findings.fault(field, "%s, column %s: got %s, want %s", entry.fileName(), files.fileType.getFields().get(column), got, want);
        }
    }

    /** Paimon's statistics under a mode, less the bounds that dredge leaves out since a reader could misuse them. */
    private static Bounds bounds(DataType type, List<Object> values, long nulls, SimpleColStatsCollector mode) {
        boolean unordered = type.is(DataTypeFamily.BINARY_STRING)
                // Paimon has none either: Parquet gives INT96 no order.
                || type.is(DataTypeFamily.TIMESTAMP) && DataTypeChecks.getPrecision(type) > 6
                || values.contains(Double.NaN)
                || values.contains(Float.NaN)
                // Paimon lets a sum of short decimals outgrow its type.
                || values.stream().anyMatch(v -> v instanceof Decimal number && number.toBigDecimal().precision() > number.precision());
        Object min = unordered ? null : values.stream().min(Plain::compare).orElse(null);
        Object max = unordered ? null : values.stream().max(Plain::compare).orElse(null);
        SimpleColStats stats = mode.convert(new SimpleColStats(min, max, nulls));
        // In raising the last character of a truncated maximum, Paimon may make a lone surrogate, and write it as '?'.
        boolean belowMax = stats.max() != null && Plain.compare(stats.max(), max) < 0;
        if (belowMax || isLong(stats.min()) || isLong(stats.max())) {
            return new Bounds(null, null, stats.nullCount());
        }
        return new Bounds(stats.min(), stats.max(), stats.nullCount());
    }

    private static boolean isLong(Object bound) {
        return bound instanceof BinaryString text && text.numChars() > LONGEST_BOUND;
    }

    private static boolean isOneOf(Object value, Object... choices) {
        return Arrays.asList(choices).contains(value);
    }

    private void expect(String field, Object got, Object want) {
        findings.equal(field, entry.fileName(), got, want);
    }
}
