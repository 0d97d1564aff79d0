package dredge.oracle;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.paimon.Snapshot;
import org.apache.paimon.manifest.ManifestEntry;
import org.apache.paimon.predicate.Predicate;
import org.apache.paimon.predicate.PredicateBuilder;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.source.ReadBuilder;
import org.apache.paimon.table.source.Split;
import org.apache.paimon.types.DataTypeFamily;
import org.apache.paimon.types.RowType;

/** Compares two copies of a primary-key table as a query reads them. Only theirs has the hidden rows. */
record KeyedReads(KeyedFiles ours, KeyedFiles theirs, List<List<Object>> hidden, Findings findings) {
    private static final int FILTERS = 2;

    /** Rows, or why Paimon's merge refused to give them. */
    private record Reading(List<List<Object>> rows, String err) {}

    /** The rows of which a column has an order to a value: -1 for at most, 0 for equal, 1 for at least. */
    private record Condition(int column, int order, Object value) {
        boolean test(List<Object> row) {
            Object field = row.get(column);
            if (value == null || field == null) {
                return value == field;
            }
            int sign = Integer.signum(Plain.compare(field, value));
            return sign == 0 || sign == order;
        }

        Predicate toPaimon(RowType type) {
            PredicateBuilder builder = new PredicateBuilder(type);
            Object literal = Plain.toPaimon(type.getTypeAt(column), value);
            if (literal == null) {
                return builder.isNull(column);
            }
            return switch (order) {
                case -1 -> builder.lessOrEqual(column, literal);
                case 1 -> builder.greaterOrEqual(column, literal);
                default -> builder.equal(column, literal);
            };
        }
    }

    /** Filters take their values from the new files. If past is not null, it must have the same rows as now. */
    void run(List<ManifestEntry> written, Snapshot past, Random random) {
        Reading got = read(ours, null);
        compare("merged rows", new Reading(Stream.concat(got.rows().stream(), hidden.stream()).toList(), got.err()), read(theirs, null));
        if (past != null) {
            FileStoreTable table = ours.table;
            compare("rows unchanged", got, read(ours, table.newReadBuilder(), table.newSnapshotReader().withSnapshot(past).read().splits()));
        }
        if (got.err() != null) {
            return;
        }
        findings.count("merged rows", got.rows().size());
        for (int i = 0; i < FILTERS && !written.isEmpty(); i++) {
            Condition condition = draw(ours.read(written.get(random.nextInt(written.size()))), i == 0, random);
            List<List<Object>> want = got.rows().stream().filter(condition::test).toList();
            Reading pushed = read(ours, condition);
            if (!isExact(pushed, want) && !isExact(read(theirs, condition), Stream.concat(want.stream(), hidden.stream().filter(condition::test)).toList())) {
                findings.count("filters that Paimon gets wrong on its own files", 1);
                continue;
            }
            findings.equal("filtered rows", condition, pushed.err(), null);
            findings.sameInAnyOrder("filtered rows", condition.toPaimon(ours.valueType), pushed.rows(), want);
            findings.count("filtered rows", want.size());
        }
    }

    private void compare(String check, Reading got, Reading want) {
        if (got.err() == null && want.err() == null) {
            findings.sameInAnyOrder(check, "the table", got.rows(), want.rows());
        } else if (got.err() == null || want.err() == null) {
            findings.equal(check, "the failure to read", got.err(), want.err());
        }
    }

    private static boolean isExact(Reading reading, List<List<Object>> want) {
        return reading.err() == null && Findings.surplus(reading.rows(), want).isEmpty();
    }

    /** Wrong bounds lose the ends of a file's range first, and wrong page indexes any one value. */
    private Condition draw(List<KeyedFiles.Stored> records, boolean onKey, Random random) {
        int[] columns = onKey ? ours.keyColumns : IntStream.range(0, ours.valueType.getFieldCount())
                .filter(i -> !ours.valueType.getTypeAt(i).is(DataTypeFamily.CONSTRUCTED))
                .toArray();
        int column = columns[random.nextInt(columns.length)];
        List<Object> values = records.stream().map(record -> record.values().get(column)).toList();
        int order = random.nextInt(3) - 1;
        Object value = order == 0
                ? values.get(random.nextInt(values.size()))
                : values.stream().filter(Objects::nonNull).max((a, b) -> order * Plain.compare(a, b)).orElse(null);
        return new Condition(column, order, value);
    }

    private static Reading read(KeyedFiles files, Condition condition) {
        ReadBuilder builder = files.table.newReadBuilder();
        if (condition == null) {
            return read(files, builder, builder.newScan().plan().splits());
        }
        builder = builder.withFilter(condition.toPaimon(files.valueType));
        Reading reading = read(files, builder, builder.newScan().plan().splits());
        // Paimon skips only what cannot match, and leaves the exact test to the engine.
        return new Reading(reading.rows().stream().filter(condition::test).toList(), reading.err());
    }

    private static Reading read(KeyedFiles files, ReadBuilder builder, List<Split> splits) {
        List<List<Object>> rows = new ArrayList<>();
        try {
            Scans.forEach(builder, splits, row -> rows.add(Plain.row(files.valueType, row)));
            return new Reading(rows, null);
        } catch (IOException | RuntimeException e) {
            return new Reading(List.of(), Main.explain(e));
        }
    }
}
