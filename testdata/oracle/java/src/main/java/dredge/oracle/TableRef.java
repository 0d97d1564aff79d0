package dredge.oracle;

import java.util.HashMap;
import java.util.Map;
import org.apache.paimon.fs.local.LocalFileIO;
import org.apache.paimon.options.Options;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.FileStoreTableFactory;

/** A table on the local disk, a branch of it (empty for main), and options for this request only. */
record TableRef(String path, String branch, Map<String, String> options) {
    /** Opens the table afresh, with none of Paimon's caches, and with no catalog unless it names one. */
    FileStoreTable open() {
        return Jdbc.isNamedBy(this) ? Jdbc.open(this) : open(LocalFileIO.create());
    }

    FileStoreTable open(LocalFileIO disk) {
        Options all = Options.fromMap(options);
        all.set("path", path);
        if (!branch.isEmpty()) {
            all.set("branch", branch);
        }
        return FileStoreTableFactory.create(disk, all);
    }

    TableRef onBranch(String name) {
        return new TableRef(path, name, options);
    }

    TableRef with(String key, String value) {
        Map<String, String> more = new HashMap<>(options);
        more.put(key, value);
        return new TableRef(path, branch, more);
    }
}
