package dredge.oracle;

import java.io.IOException;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.paimon.fs.Path;
import org.apache.paimon.io.DataFileMeta;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.source.DataSplit;
import org.apache.paimon.table.source.DeletionFile;
import org.apache.paimon.table.source.Split;

/**
 * Digests that decode a split only once, since the snapshots of a table, and its copies, share most
 * of their files. A file is known by its unique name and its size on the disk, so it must be there.
 */
final class KnownSplits {
    private static final Map<String, Digest> DIGESTS = new ConcurrentHashMap<>();

    private KnownSplits() {}

    static Digest digest(FileStoreTable table, List<? extends Split> splits) throws IOException {
        long rows = 0;
        long sum = 0;
        for (Split split : splits) {
            String key = key(table, (DataSplit) split);
            Digest digest = DIGESTS.get(key);
            if (digest == null) {
                digest = Scans.digest(table, List.of(split));
                DIGESTS.put(key, digest);
            }
            rows += digest.rows();
            sum += HexFormat.fromHexDigitsToLong(digest.sum());
        }
        return new Digest(rows, HexFormat.of().toHexDigits(sum));
    }

    private static String key(FileStoreTable table, DataSplit split) throws IOException {
        StringBuilder key = new StringBuilder().append(table.schema().id()).append(split.isStreaming());
        for (DataFileMeta file : split.dataFiles()) {
            Path path = new Path(file.externalPath().orElse(split.bucketPath() + "/" + file.fileName()));
            key.append(' ').append(file.fileName()).append(' ').append(file.level());
            key.append(' ').append(table.fileIO().getFileSize(path));
        }
        for (DeletionFile vector : split.deletionFiles().orElse(List.of())) {
            key.append(' ').append(vector == null ? "-" : new Path(vector.path()).getName() + "@" + vector.offset());
        }
        return key.toString();
    }
}
