package dredge.oracle;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import org.apache.paimon.data.BinaryString;
import org.apache.paimon.data.InternalArray;
import org.apache.paimon.data.InternalMap;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.types.ArrayType;
import org.apache.paimon.types.DataType;
import org.apache.paimon.types.DataTypeFamily;
import org.apache.paimon.types.MapType;
import org.apache.paimon.types.RowType;
import org.apache.paimon.utils.InternalRowUtils;

/**
 * Copies of Paimon's values that can be kept, hashed and compared, at less cost than JSON. Bytes
 * become hexadecimal text, which sorts as they do, and nested values become lists.
 */
final class Plain {
    private Plain() {}

    static List<Object> row(RowType type, InternalRow row) {
        Object[] fields = new Object[type.getFieldCount()];
        for (int i = 0; i < fields.length; i++) {
            DataType field = type.getTypeAt(i);
            fields[i] = of(field, InternalRowUtils.get(row, i, field));
        }
        return Arrays.asList(fields);
    }

    static Object of(DataType type, Object value) {
        if (value == null) {
            return null;
        }
        return switch (type.getTypeRoot()) {
            case CHAR, VARCHAR -> ((BinaryString) value).copy();
            case BINARY, VARBINARY -> HexFormat.of().formatHex((byte[]) value);
            case ARRAY -> array(((ArrayType) type).getElementType(), (InternalArray) value);
            case MAP, MULTISET -> map(Values.asMap(type), (InternalMap) value);
            case ROW -> row((RowType) type, (InternalRow) value);
            default -> value;
        };
    }

    /** The inverse of {@link #of}, for a type that is not nested. */
    static Object toPaimon(DataType type, Object value) {
        return value != null && type.is(DataTypeFamily.BINARY_STRING) ? HexFormat.of().parseHex((String) value) : value;
    }

    /** Orders values that are not nested, with null first. */
    @SuppressWarnings("unchecked")
    static int compare(Object a, Object b) {
        return a == null || b == null ? Boolean.compare(a != null, b != null) : ((Comparable<Object>) a).compareTo(b);
    }

    static int compareKeys(List<Object> a, List<Object> b) {
        int order = 0;
        for (int i = 0; order == 0 && i < a.size(); i++) {
            order = compare(a.get(i), b.get(i));
        }
        return order;
    }

    static List<Object> project(List<Object> row, int[] columns) {
        Object[] fields = new Object[columns.length];
        Arrays.setAll(fields, i -> row.get(columns[i]));
        return Arrays.asList(fields);
    }

    private static List<Object> array(DataType element, InternalArray array) {
        List<Object> values = new ArrayList<>(array.size());
        for (int i = 0; i < array.size(); i++) {
            values.add(of(element, InternalRowUtils.get(array, i, element)));
        }
        return values;
    }

    private static List<Object> map(MapType type, InternalMap map) {
        return List.of(array(type.getKeyType(), map.keyArray()), array(type.getValueType(), map.valueArray()));
    }
}
