package dredge.oracle;

import java.io.File;
import java.io.IOException;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.paimon.fs.FileStatus;
import org.apache.paimon.fs.Path;
import org.apache.paimon.fs.SeekableInputStream;
import org.apache.paimon.fs.local.LocalFileIO;

/**
 * The disk as one dump sees it, which saves reading a root that an earlier dump has read, in this
 * table or a copy. That reading holds while each file that it touched is there with the same size.
 */
final class KnownRoots extends LocalFileIO {
    private static final long serialVersionUID = 1;
    private static final Map<String, Known> KNOWN = new ConcurrentHashMap<>();

    /** A file that was absent has size 0. */
    private record Known(Object reading, Map<String, Long> sizes) {}

    interface Reader<T> {
        T read() throws IOException;
    }

    private final String table;
    private final transient Map<String, Long> touched = new ConcurrentHashMap<>();
    private final transient Map<String, Long> sizes = new ConcurrentHashMap<>();

    KnownRoots(String table) {
        this.table = table;
    }

    /** The key must tell apart all that could be read otherwise from the same files. */
    <T> T read(String key, Class<T> type, Reader<T> reader) throws IOException {
        Known known = KNOWN.get(key);
        if (known == null || known.sizes().entrySet().stream().anyMatch(file -> size(file.getKey()) != file.getValue())) {
            touched.clear();
            known = new Known(reader.read(), Map.copyOf(touched));
            KNOWN.put(key, known);
        }
        return type.cast(known.reading());
    }

    private long size(String file) {
        return sizes.computeIfAbsent(file, name -> new File(table + name).length());
    }

    private void touch(Path path) {
        String file = path.toUri().getPath().substring(table.length());
        touched.put(file, size(file));
    }

    @Override
    public SeekableInputStream newInputStream(Path path) throws IOException {
        touch(path);
        return super.newInputStream(path);
    }

    @Override
    public FileStatus getFileStatus(Path path) throws IOException {
        touch(path);
        return super.getFileStatus(path);
    }
}
