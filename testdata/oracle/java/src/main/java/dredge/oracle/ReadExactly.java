package dredge.oracle;

import java.io.IOException;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.StringJoiner;
import org.apache.paimon.data.InternalArray;
import org.apache.paimon.data.InternalMap;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.data.variant.GenericVariant;
import org.apache.paimon.data.variant.Variant;
import org.apache.paimon.data.variant.VariantMetadataUtils;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.Table;
import org.apache.paimon.table.source.ReadBuilder;
import org.apache.paimon.table.system.RowTrackingTable;
import org.apache.paimon.types.ArrayType;
import org.apache.paimon.types.DataType;
import org.apache.paimon.types.DataTypes;
import org.apache.paimon.types.MapType;
import org.apache.paimon.types.RowType;
import org.apache.paimon.utils.InternalRowUtils;

/** Reads rows with all that a rewrite must keep. Go's ExtractedRows method documents the components. */
record ReadExactly(String column, List<String> paths) implements Command {
    @Override
    public List<String> run(TableRef ref) throws IOException {
        FileStoreTable stored = ref.open();
        Table table = stored.coreOptions().rowTrackingEnabled() ? new RowTrackingTable(stored) : stored;
        RowType type = column.isEmpty() ? table.rowType() : extracting(table.rowType());
        ReadBuilder read = table.newReadBuilder().withReadType(type);
        List<String> rows = new ArrayList<>();
        Scans.forEach(read, read.newScan().plan().splits(), row -> rows.add(spell(type, row)));
        return rows;
    }

    /** The first column, and the paths of a variant as Spark pushes them down. */
    private RowType extracting(RowType all) {
        VariantMetadataUtils.VariantRowTypeBuilder parts = VariantMetadataUtils.VariantRowTypeBuilder.builder();
        paths.forEach(path -> parts.field(DataTypes.VARIANT(), path));
        return RowType.of(all.getFields().get(0), all.getField(column).newType(parts.build()));
    }

    private static String spell(DataType type, Object value) {
        StringJoiner parts = new StringJoiner(",", "[", "]");
        if (value == null) {
            return "null";
        } else if (value instanceof Variant variant) {
            return spell(new GenericVariant(variant.value(), variant.metadata()));
        } else if (type instanceof RowType row) {
            for (int i = 0; i < row.getFieldCount(); i++) {
                parts.add(spell(row.getTypeAt(i), Values.field(row, (InternalRow) value, i)));
            }
        } else if (type instanceof ArrayType array) {
            InternalArray elements = (InternalArray) value;
            for (int i = 0; i < elements.size(); i++) {
                parts.add(spell(array.getElementType(), InternalRowUtils.get(elements, i, array.getElementType())));
            }
        } else if (type instanceof MapType map) {
            parts.add(spell(DataTypes.ARRAY(map.getKeyType()), ((InternalMap) value).keyArray()));
            parts.add(spell(DataTypes.ARRAY(map.getValueType()), ((InternalMap) value).valueArray()));
        } else {
            return Values.toJson(type, value).toString();
        }
        return parts.toString();
    }

    /** JSON would hide the type and the width of a scalar, so each is given as its bytes. */
    private static String spell(GenericVariant variant) {
        StringJoiner parts = new StringJoiner(" ");
        switch (variant.getType()) {
            case OBJECT -> {
                for (int i = 0; i < variant.objectSize(); i++) {
                    String key = variant.getFieldAtIndex(i).key;
                    // A search by name needs the fields to be in order.
                    parts.add(key + ":" + spell(variant.getFieldByKey(key)));
                }
                return "{" + parts + "}";
            }
            case ARRAY -> {
                for (int i = 0; i < variant.arraySize(); i++) {
                    parts.add(spell(variant.getElementAtIndex(i)));
                }
                return "(" + parts + ")";
            }
            default -> {
                return HexFormat.of().formatHex(variant.value());
            }
        }
    }
}
