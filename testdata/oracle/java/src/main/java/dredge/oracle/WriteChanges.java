package dredge.oracle;

import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.stream.IntStream;
import org.apache.paimon.data.BinaryString;
import org.apache.paimon.data.GenericRow;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.types.DataField;
import org.apache.paimon.types.DataType;
import org.apache.paimon.types.DataTypes;
import org.apache.paimon.types.RowKind;
import org.apache.paimon.types.RowType;

/** Writes seeded changes to a primary-key table. Go's Changes type documents the components. */
record WriteChanges(
        long seed,
        long keySeed,
        int keys,
        List<Batch> batches,
        Map<String, List<JsonNode>> choices,
        List<String> few,
        double nulls,
        double repeats,
        boolean onlyDeletes,
        boolean bareRetractions,
        boolean storeIgnored,
        boolean hold)
        implements Command {
    private static final int FEW = 5;
    // Longer than the 128 characters that the statistics of a key keep.
    private static final String LONG_PREFIX = "a long key, ".repeat(12);

    record Batch(int rows, double from, double to, double retractions) {}

    @Override
    @SuppressWarnings("try")
    public Object run(TableRef ref) throws Exception {
        FileStoreTable table = storeIgnored ? withoutIgnoreDelete(ref.open()) : ref.open();
        RowType type = table.rowType();
        int[] keyColumns = table.schema().projection(table.schema().trimmedPrimaryKeys());
        List<GenericRow> pool = sortedKeys(type.project(keyColumns));
        Random random = RandomValues.random(seed);
        try (Transaction transaction = new Transaction(table, false)) {
            for (Batch batch : batches) {
                for (int key : drawKeys(batch, pool.size(), random)) {
                    GenericRow row = row(type, key, random);
                    for (int i = 0; i < keyColumns.length; i++) {
                        row.setField(keyColumns[i], pool.get(key).getField(i));
                    }
                    row.setRowKind(kind(random.nextDouble() < batch.retractions(), random.nextInt(3) == 0));
                    if (bareRetractions && row.getRowKind() == RowKind.DELETE) {
                        dropValues(table, row);
                    }
                    transaction.write(row);
                }
                transaction.endFiles();
            }
            if (hold) {
                Held.hold(ref, transaction.messages());
            } else {
                transaction.commit();
            }
        }
        return null;
    }

    /** Releases before 0.8 stored the retractions that a table ignores, and their files are still about. */
    private static FileStoreTable withoutIgnoreDelete(FileStoreTable table) {
        Map<String, String> options = new HashMap<>(table.options());
        options.keySet().removeIf(key -> key.endsWith("ignore-delete"));
        return table.copy(table.schema().copy(options));
    }

    private static void dropValues(FileStoreTable table, GenericRow row) {
        List<String> names = table.rowType().getFieldNames();
        for (int i = 0; i < names.size(); i++) {
            if (!table.primaryKeys().contains(names.get(i)) && !table.coreOptions().sequenceField().contains(names.get(i))) {
                row.setField(i, null);
            }
        }
    }

    private RowKind kind(boolean retraction, boolean update) {
        if (retraction) {
            return update && !onlyDeletes ? RowKind.UPDATE_BEFORE : RowKind.DELETE;
        }
        return update ? RowKind.UPDATE_AFTER : RowKind.INSERT;
    }

    /** No key comes twice, since the writer would merge its records, and could fail as it does. */
    private static List<Integer> drawKeys(Batch batch, int poolSize, Random random) {
        int from = Math.min(poolSize - 1, (int) (batch.from() * poolSize));
        int to = Math.max(from + 1, (int) (batch.to() * poolSize));
        List<Integer> range = new ArrayList<>(IntStream.range(from, Math.min(poolSize, to)).boxed().toList());
        Collections.shuffle(range, random);
        return range.subList(0, Math.min(batch.rows(), range.size()));
    }

    private List<GenericRow> sortedKeys(RowType type) {
        Random random = RandomValues.random(keySeed);
        RandomValues values = new RandomValues(keySeed + 1, false);
        Map<List<Object>, GenericRow> sorted = new TreeMap<>(Plain::compareKeys);
        for (int tries = 0; sorted.size() < keys && tries < 4 * keys; tries++) {
            GenericRow key = values.row(type);
            // Leading fields tie often, so that the later ones decide.
            for (int i = 0; i < type.getFieldCount() - 1; i++) {
                if (random.nextInt(4) > 0) {
                    key.setField(i, oneOfFew(type.getTypeAt(i), random));
                }
            }
            for (int i = 0; i < type.getFieldCount(); i++) {
                if (type.getTypeAt(i).copy(true).equals(DataTypes.STRING()) && random.nextInt(6) == 0) {
                    key.setField(i, BinaryString.fromString(LONG_PREFIX + key.getField(i)));
                }
            }
            sorted.put(Plain.row(type, key), key);
        }
        return List.copyOf(sorted.values());
    }

    private GenericRow row(RowType type, int key, Random random) {
        boolean usual = random.nextDouble() < repeats;
        int odd = random.nextInt(2 * type.getFieldCount());
        GenericRow row = new GenericRow(type.getFieldCount());
        for (int i = 0; i < type.getFieldCount(); i++) {
            DataField field = type.getFields().get(i);
            long valueSeed = usual && i != odd ? (keySeed * 10_007 + key) * 101 + field.id() : random.nextLong();
            row.setField(i, value(field, RandomValues.random(valueSeed)));
        }
        return row;
    }

    private Object value(DataField field, Random random) {
        if (field.type().isNullable() && random.nextDouble() < nulls) {
            return null;
        }
        List<JsonNode> given = choices.get(field.name());
        if (given != null) {
            return Values.fromJson(field.type(), given.get(random.nextInt(given.size())));
        }
        return few.contains(field.name())
                ? oneOfFew(field.type(), random)
                : new RandomValues(random.nextLong(), false).value(field.type());
    }

    private Object oneOfFew(DataType type, Random random) {
        return new RandomValues(keySeed * FEW + random.nextInt(FEW), false).value(type);
    }
}
