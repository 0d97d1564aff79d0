package dredge.oracle;

import java.math.BigDecimal;
import java.math.BigInteger;
import java.time.LocalDate;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Random;
import org.apache.paimon.data.BinaryString;
import org.apache.paimon.data.Decimal;
import org.apache.paimon.data.GenericArray;
import org.apache.paimon.data.GenericMap;
import org.apache.paimon.data.GenericRow;
import org.apache.paimon.data.Timestamp;
import org.apache.paimon.types.ArrayType;
import org.apache.paimon.types.DataType;
import org.apache.paimon.types.DataTypeChecks;
import org.apache.paimon.types.DecimalType;
import org.apache.paimon.types.MapType;
import org.apache.paimon.types.RowType;

/** Seeded values of any type. Unless they are plain, about a third are nulls and edge cases. */
final class RandomValues {
    private static final double[] EDGE_FLOATS = {
        Double.NaN, Double.POSITIVE_INFINITY, Double.NEGATIVE_INFINITY, -0.0, 0.0,
        Double.MIN_VALUE, Double.MAX_VALUE, -Double.MAX_VALUE, Float.MIN_VALUE, Float.MAX_VALUE
    };
    // Statistics keep 16 code points, and raise the last one of a maximum if they can.
    private static final String[] EDGE_STRINGS = {
        "", " ", "\0", "é", "日本語のテキストは十六文字より長くなります", "\uD83D\uDE00".repeat(20), "\uFFFD",
        "\uDBFF\uDFFF".repeat(17), "z".repeat(15) + "\uD7FFz", "z".repeat(16), "z".repeat(17), "long ".repeat(1000)
    };
    private static final long FIRST_DAY = LocalDate.of(1, 1, 1).toEpochDay();
    private static final long LAST_DAY = LocalDate.of(9999, 12, 31).toEpochDay();
    private static final long PLAIN_DAY = LocalDate.of(2024, 1, 1).toEpochDay();
    private static final int MILLIS_PER_DAY = 86_400_000;

    private final Random random;
    private final RandomVariants variants;
    private final boolean plain;

    RandomValues(long seed, boolean plain) {
        this.random = random(seed);
        this.variants = new RandomVariants(seed, plain);
        this.plain = plain;
    }

    /** Random's own first draws hardly differ between neighbouring seeds. */
    static Random random(long seed) {
        return new Random(seed * 0x9E3779B97F4A7C15L);
    }

    GenericRow row(RowType type) {
        Object[] fields = new Object[type.getFieldCount()];
        Arrays.setAll(fields, i -> value(type.getTypeAt(i)));
        return GenericRow.of(fields);
    }

    Object value(DataType type) {
        if (!plain && type.isNullable() && random.nextInt(8) == 0) {
            return null;
        }
        boolean edge = !plain && random.nextInt(4) == 0;
        return switch (type.getTypeRoot()) {
            case BOOLEAN -> Boolean.valueOf(random.nextBoolean());
            case TINYINT -> Byte.valueOf((byte) integer(edge, Byte.MAX_VALUE));
            case SMALLINT -> Short.valueOf((short) integer(edge, Short.MAX_VALUE));
            case INTEGER -> Integer.valueOf((int) integer(edge, Integer.MAX_VALUE));
            case BIGINT -> Long.valueOf(integer(edge, Long.MAX_VALUE));
            case FLOAT -> Float.valueOf((float) floating(edge));
            case DOUBLE -> Double.valueOf(floating(edge));
            case CHAR, VARCHAR -> BinaryString.fromString(string(edge, DataTypeChecks.getLength(type)));
            case BINARY, VARBINARY -> bytes(edge, DataTypeChecks.getLength(type));
            case DECIMAL -> decimal(edge, (DecimalType) type);
            case DATE -> Integer.valueOf((int) day(edge));
            case TIME_WITHOUT_TIME_ZONE -> Integer.valueOf(
                    (int) (nanosOfDay(edge, Math.min(3, DataTypeChecks.getPrecision(type))) / 1_000_000));
            case TIMESTAMP_WITHOUT_TIME_ZONE, TIMESTAMP_WITH_LOCAL_TIME_ZONE ->
                    timestamp(edge, DataTypeChecks.getPrecision(type));
            case VARIANT -> variants.next();
            case ARRAY -> array(((ArrayType) type).getElementType());
            case MAP, MULTISET -> map(Values.asMap(type));
            case ROW -> row((RowType) type);
            default -> throw Values.unsupported(type);
        };
    }

    private long oneOf(long... values) {
        return values[random.nextInt(values.length)];
    }

    private long integer(boolean edge, long max) {
        if (edge) {
            return oneOf(-max - 1, max, 0, -1);
        }
        long bound = Math.min(max, 1_000_000);
        return random.nextLong(plain ? 0 : -bound, bound);
    }

    private double floating(boolean edge) {
        return edge ? EDGE_FLOATS[random.nextInt(EDGE_FLOATS.length)] : random.nextGaussian() * 1000;
    }

    private String string(boolean edge, int maxCodePoints) {
        if (edge) {
            String text = EDGE_STRINGS[random.nextInt(EDGE_STRINGS.length)];
            int keep = Math.min(maxCodePoints, text.codePointCount(0, text.length()));
            return text.substring(0, text.offsetByCodePoints(0, keep));
        }
        char[] letters = new char[Math.min(maxCodePoints, 1 + random.nextInt(24))];
        for (int i = 0; i < letters.length; i++) {
            letters[i] = (char) ('a' + random.nextInt(26));
        }
        return new String(letters);
    }

    private byte[] bytes(boolean edge, int maxLength) {
        byte[] bytes = new byte[(int) Math.min(maxLength, edge ? oneOf(0, 1, 16, 17, 300) : 1 + random.nextInt(24))];
        if (edge) {
            Arrays.fill(bytes, (byte) oneOf(0, 0x7f, 0x80, 0xff));
        } else {
            random.nextBytes(bytes);
        }
        return bytes;
    }

    private Decimal decimal(boolean edge, DecimalType type) {
        BigInteger limit = BigInteger.TEN.pow(type.getPrecision());
        BigInteger digits = edge
                ? limit.subtract(BigInteger.ONE).multiply(BigInteger.valueOf(oneOf(0, 1, 1)))
                : new BigInteger(1 + random.nextInt(limit.bitLength()), random).mod(limit);
        boolean negative = !plain && random.nextBoolean();
        return Values.decimal(type, new BigDecimal(negative ? digits.negate() : digits, type.getScale()));
    }

    private long day(boolean edge) {
        if (edge) {
            return oneOf(FIRST_DAY, LAST_DAY, -1, 0, LocalDate.of(1582, 10, 10).toEpochDay());
        }
        return plain ? PLAIN_DAY + random.nextInt(365) : random.nextLong(-25_000, 25_000);
    }

    private long nanosOfDay(boolean edge, int precision) {
        long perDay = MILLIS_PER_DAY * 1_000_000L;
        long nanos = edge ? oneOf(0, perDay - 1) : random.nextLong(perDay);
        return nanos - nanos % BigInteger.TEN.pow(9 - precision).longValue();
    }

    private Timestamp timestamp(boolean edge, int precision) {
        long nanos = nanosOfDay(edge, precision);
        return Timestamp.fromEpochMillis(day(edge) * MILLIS_PER_DAY + nanos / 1_000_000, (int) (nanos % 1_000_000));
    }

    private GenericArray array(DataType element) {
        Object[] values = new Object[random.nextInt(4)];
        Arrays.setAll(values, i -> value(element));
        return new GenericArray(values);
    }

    private GenericMap map(MapType type) {
        Map<Object, Object> map = new LinkedHashMap<>();
        for (int n = random.nextInt(4); n > 0; n--) {
            map.put(value(type.getKeyType().notNull()), value(type.getValueType()));
        }
        return new GenericMap(map);
    }
}
