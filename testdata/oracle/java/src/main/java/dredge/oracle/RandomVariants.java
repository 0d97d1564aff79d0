package dredge.oracle;

import java.math.BigDecimal;
import java.math.BigInteger;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.UUID;
import org.apache.paimon.data.variant.GenericVariant;
import org.apache.paimon.data.variant.GenericVariantBuilder;

/**
 * Seeded variants. Most are objects whose fields have the type that they are named for, so that
 * Paimon finds something to shred. The seed decides which of the fields occur. Plain ones hold
 * no dates or bytes, which Paimon 1 fails to shred.
 */
final class RandomVariants {
    private static final List<String> SCALARS =
            List.of("long", "tiny", "text", "cents", "wide", "float", "double", "flag", "day", "instant", "clock", "bytes");
    private static final List<String> NOT_PLAIN = List.of("day", "instant", "clock", "bytes");
    private static final List<String> NESTED = List.of("texts", "object", "objects");
    private static final List<String> ODD = List.of("null", "uuid", "empty", "large", "long array", "ünï\uD83D\uDE00");

    private final Random random;
    private final boolean plain;
    private final int absent;
    private GenericVariantBuilder out;

    RandomVariants(long seed, boolean plain) {
        this.plain = plain;
        this.random = RandomValues.random(seed);
        this.absent = random.nextInt() & random.nextInt();
    }

    GenericVariant next() {
        out = new GenericVariantBuilder(false);
        append("object", 2);
        return out.result();
    }

    private String oneOf(List<String> kinds) {
        return kinds.get(random.nextInt(kinds.size()));
    }

    private void append(String usual, int depth) {
        String kind = random.nextInt(25) > 0 ? usual : oneOf(List.of(SCALARS, NESTED, ODD).get(random.nextInt(3)));
        long number = random.nextLong() >> random.nextInt(64);
        switch (depth < 0 && NESTED.contains(kind) || plain && NOT_PLAIN.contains(kind) ? "null" : kind) {
            case "long" -> out.appendLong(number);
            case "tiny" -> out.appendLong(random.nextInt(-140, 140));
            case "text" -> out.appendString("aé日".repeat(random.nextInt(13)) + "z".repeat(random.nextInt(5)));
            case "cents" -> out.appendDecimal(BigDecimal.valueOf(unround(number >> 20), random.nextInt(8) == 0 ? 1 : 2));
            case "wide" -> out.appendDecimal(new BigDecimal(new BigInteger(random.nextInt(100), random).negate(), 10));
            case "float" -> out.appendFloat(number == 0 ? Float.NaN : number / 8f);
            case "double" -> out.appendDouble(number == 0 ? -0.0 : number / 3.0);
            case "flag" -> out.appendBoolean(random.nextBoolean());
            case "day" -> out.appendDate(random.nextInt(-25_000, 25_000));
            case "instant" -> out.appendTimestamp(number >> 10);
            case "clock" -> out.appendTimestampNtz(number >> 10);
            case "bytes" -> out.appendBinary(BigInteger.valueOf(number).toByteArray());
            case "uuid" -> out.appendUuid(new UUID(number, ~number));
            case "texts" -> array(random.nextInt(4), "text", depth);
            case "objects" -> array(random.nextInt(3), "object", depth);
            case "long array" -> array(depth < 1 ? 0 : 300, "long", 0);
            case "object" -> object(usualFields(depth), depth);
            case "empty" -> object(Map.of(), depth);
            case "large" -> object(manyFields(depth < 1 ? 0 : 300), 0);
            default -> out.appendNull();
        }
    }

    /** Paimon 1 strips a decimal's zeros to infer its type, and fails if that leaves a negative scale. */
    private long unround(long digits) {
        return plain && digits != 0 && digits % 100 == 0 ? digits + 1 : digits;
    }

    private Map<String, String> usualFields(int depth) {
        List<String> names = new ArrayList<>(SCALARS);
        names.addAll(NESTED);
        Map<String, String> fields = new LinkedHashMap<>();
        for (int i = 0; i < names.size(); i++) {
            boolean occurs = (absent >> i & 1) == 0 && (depth == 2 || i % 3 == 0 || depth == 1 && i >= SCALARS.size());
            if (occurs && random.nextInt(6) > 0) {
                fields.put(names.get(i), names.get(i));
            }
        }
        if (random.nextInt(4) == 0) {
            String odd = oneOf(ODD);
            fields.put(odd, odd.startsWith("l") && random.nextInt(8) > 0 ? "null" : odd);
        }
        return fields;
    }

    private static Map<String, String> manyFields(int count) {
        Map<String, String> fields = new LinkedHashMap<>();
        for (int i = 0; i < count; i++) {
            fields.put("field " + i, "tiny");
        }
        return fields;
    }

    private void array(int size, String kind, int depth) {
        int start = out.getWritePos();
        ArrayList<Integer> offsets = new ArrayList<>();
        for (int i = 0; i < size; i++) {
            offsets.add(out.getWritePos() - start);
            append(kind, depth - 1);
        }
        out.finishWritingArray(start, offsets);
    }

    private void object(Map<String, String> kinds, int depth) {
        int start = out.getWritePos();
        ArrayList<GenericVariantBuilder.FieldEntry> fields = new ArrayList<>();
        kinds.forEach((name, kind) -> {
            fields.add(new GenericVariantBuilder.FieldEntry(name, out.addKey(name), out.getWritePos() - start));
            append(kind, depth - 1);
        });
        out.finishWritingObject(start, fields);
    }
}
