package dredge.oracle;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Random;
import org.apache.paimon.data.GenericRow;
import org.apache.paimon.io.CompactIncrement;
import org.apache.paimon.io.DataFileMeta;
import org.apache.paimon.io.DataIncrement;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.SpecialFields;
import org.apache.paimon.table.sink.BatchWriteBuilder;
import org.apache.paimon.table.sink.CommitMessage;
import org.apache.paimon.table.sink.CommitMessageImpl;
import org.apache.paimon.table.sink.TableWriteImpl;
import org.apache.paimon.table.source.DataSplit;
import org.apache.paimon.types.RowType;

/**
 * Rewrites the oldest file of a table with row tracking, as Spark's UPDATE does. The new file stores
 * each row's id. About half of its rows count as updated, and have a null for their sequence number.
 */
record UpdateRows(long seed) implements Command {
    @Override
    @SuppressWarnings("try")
    public Object run(TableRef ref) throws Exception {
        FileStoreTable table = ref.open();
        DataSplit split = table.newSnapshotReader().read().dataSplits().get(0);
        DataFileMeta file = split.dataFiles().stream().min(Comparator.comparing(DataFileMeta::minSequenceNumber)).orElseThrow();
        RowType type = SpecialFields.rowTypeWithRowTracking(table.rowType(), false, true);
        List<GenericRow> rows = new ArrayList<>();
        Scans.forEach(table.newReadBuilder().withReadType(type), List.of(DeleteRows.withoutVectors(split, file)),
                row -> rows.add((GenericRow) Values.fromJson(type, Values.toJson(type, row))));

        Random random = RandomValues.random(seed);
        List<CommitMessage> messages = new ArrayList<>();
        try (TableWriteImpl<?> write = table.newWrite(Transaction.newUser()).withWriteType(type)) {
            for (GenericRow row : rows) {
                if (random.nextBoolean()) {
                    row.setField(type.getFieldCount() - 1, null);
                }
                write.write(row);
            }
            messages.addAll(write.prepareCommit(true, BatchWriteBuilder.COMMIT_IDENTIFIER));
        }
        messages.add(new CommitMessageImpl(split.partition(), split.bucket(), split.totalBuckets(),
                new DataIncrement(List.of(), List.of(file), List.of()), CompactIncrement.emptyIncrement()));
        Transaction.commit(table, messages);
        return null;
    }
}
