package dredge.peers;

import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.function.LongFunction;
import java.util.stream.Stream;
import org.apache.paimon.data.BinaryString;
import org.apache.paimon.data.Decimal;
import org.apache.paimon.data.GenericRow;
import org.apache.paimon.data.Timestamp;
import org.apache.paimon.disk.IOManager;
import org.apache.paimon.fs.Path;
import org.apache.paimon.fs.local.LocalFileIO;
import org.apache.paimon.schema.FileSystemSchemaManager;
import org.apache.paimon.schema.Schema;
import org.apache.paimon.schema.SchemaManager;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.FileStoreTableFactory;
import org.apache.paimon.table.sink.StreamTableCommit;
import org.apache.paimon.table.sink.StreamTableWrite;
import org.apache.paimon.table.sink.StreamWriteBuilder;
import org.apache.paimon.types.DataTypes;
import org.apache.paimon.types.RowKind;

/** Writes a shop's orders to a write-only table with a primary key. The same arguments give the same rows. */
@SuppressWarnings("try") // Paimon's writers may be interrupted as they close.
final class Orders {
    private static final long START_MILLIS = 1_735_689_600_000L;
    private static final long DAY_MILLIS = 86_400_000;
    private static final int CHANGES_PER_DELETE = 20;

    private static final List<BinaryString> STATUSES = strings("delivered shipped paid created cancelled returned");
    private static final List<BinaryString> COUNTRIES = strings("US DE GB FR JP BR IN CA IT ES AU NL MX SE PL CH KR BE AT NO");
    private static final List<String> ROADS = List.of("Street", "Road", "Avenue", "Lane", "Drive", "Way", "Square");
    private static final List<String> NAMES = names(5000);

    private Orders() {}

    /**
     * The arguments are the table's path, its buckets, the number of rows, that of commits, and that of
     * keys. With no keys the rows are new orders with rising ids. Otherwise they change random ids
     * below that number.
     */
    static void run(List<String> args) throws Exception {
        FileStoreTable table = openOrCreate(new Path(args.get(0)), args.get(1));
        long rows = Long.parseLong(args.get(2));
        long keys = Long.parseLong(args.get(4));
        SplittableRandom random = new SplittableRandom(rows);
        write(table, rows, Integer.parseInt(args.get(3)), keys == 0 ? id -> order(id, random) : n -> change(keys, random));
    }

    private static FileStoreTable openOrCreate(Path path, String buckets) throws Exception {
        SchemaManager schemas = new FileSystemSchemaManager(LocalFileIO.create(), path);
        if (schemas.latest().isEmpty()) {
            schemas.createTable(Schema.newBuilder()
                    .column("id", DataTypes.BIGINT().notNull())
                    .column("customer_id", DataTypes.BIGINT())
                    .column("product_id", DataTypes.INT())
                    .column("quantity", DataTypes.SMALLINT())
                    .column("amount", DataTypes.DECIMAL(12, 2))
                    .column("discount", DataTypes.DOUBLE())
                    .column("country", DataTypes.STRING())
                    .column("address", DataTypes.STRING())
                    .column("created_at", DataTypes.TIMESTAMP(3))
                    .column("status", DataTypes.STRING())
                    .column("paid", DataTypes.BOOLEAN())
                    .column("updated_at", DataTypes.TIMESTAMP(3))
                    .primaryKey("id")
                    .option("bucket", buckets)
                    .option("write-only", "true")
                    .build());
        }
        // This makes a large commit cheaper, and changes no data file.
        return FileStoreTableFactory.create(LocalFileIO.create(), path).copy(Map.of("spill-compression", "lz4"));
    }

    private static void write(FileStoreTable table, long rows, int commits, LongFunction<GenericRow> row) throws Exception {
        StreamWriteBuilder builder = table.newStreamWriteBuilder();
        try (IOManager scratch = IOManager.create(System.getProperty("java.io.tmpdir"));
                StreamTableWrite write = builder.newWrite();
                StreamTableCommit commit = builder.newCommit()) {
            write.withIOManager(scratch);
            long written = 0;
            for (int checkpoint = 1; checkpoint <= commits; checkpoint++) {
                for (; written < rows * checkpoint / commits; written++) {
                    write.write(row.apply(written));
                }
                commit.commit(checkpoint, write.prepareCommit(false, checkpoint));
            }
        }
    }

    private static GenericRow change(long keys, SplittableRandom random) {
        GenericRow row = order(random.nextLong(keys), random);
        row.setRowKind(random.nextInt(CHANGES_PER_DELETE) == 0 ? RowKind.DELETE : RowKind.UPDATE_AFTER);
        return row;
    }

    /** The id decides all but the last three columns, which an update draws again. */
    private static GenericRow order(long id, SplittableRandom state) {
        SplittableRandom fixed = new SplittableRandom(id);
        int product = skewed(fixed, 50_000);
        int quantity = 1 + skewed(fixed, 5);
        long cents = 199 + 50L * (product * 7919 % 400);
        long created = START_MILLIS + 400 * id + fixed.nextInt(400);
        String address = (1 + skewed(fixed, 2000)) + " " + NAMES.get(fixed.nextInt(NAMES.size())) + " " + skewed(fixed, ROADS)
                + ", " + skewed(fixed, NAMES) + " " + fixed.nextInt(10_000, 100_000);
        return GenericRow.of(
                id,
                (long) skewed(fixed, 5_000_000),
                product,
                (short) quantity,
                Decimal.fromUnscaledLong(cents * quantity + fixed.nextInt(1000), 12, 2),
                fixed.nextInt(10) < 7 ? null : Double.valueOf(fixed.nextInt(1, 50) / 100.0),
                skewed(fixed, COUNTRIES),
                BinaryString.fromString(address),
                Timestamp.fromEpochMillis(created),
                skewed(state, STATUSES),
                state.nextInt(10) > 0,
                Timestamp.fromEpochMillis(created + state.nextLong(7 * DAY_MILLIS)));
    }

    /** A number below the bound, of which small ones are the most common. */
    private static int skewed(SplittableRandom random, int bound) {
        double x = random.nextDouble();
        return (int) (x * x * x * bound);
    }

    private static <T> T skewed(SplittableRandom random, List<T> values) {
        return values.get(skewed(random, values.size()));
    }

    private static List<BinaryString> strings(String words) {
        return Stream.of(words.split(" ")).map(BinaryString::fromString).toList();
    }

    private static List<String> names(int count) {
        SplittableRandom random = new SplittableRandom(0);
        return Stream.generate(() -> name(random)).limit(count).toList();
    }

    private static String name(SplittableRandom random) {
        StringBuilder name = new StringBuilder();
        for (int syllables = random.nextInt(2, 5); syllables > 0; syllables--) {
            name.append("bcdfghklmnprstvw".charAt(random.nextInt(16))).append("aeiou".charAt(random.nextInt(5)));
        }
        name.setCharAt(0, Character.toUpperCase(name.charAt(0)));
        return name.toString();
    }
}
