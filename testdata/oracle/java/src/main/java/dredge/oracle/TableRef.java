package dredge.oracle;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.HashMap;
import java.util.Map;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.paimon.catalog.CatalogContext;
import org.apache.paimon.fs.FileIO;
import org.apache.paimon.fs.Path;
import org.apache.paimon.fs.local.LocalFileIO;
import org.apache.paimon.options.Options;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.FileStoreTableFactory;

/** A table on the local disk or HDFS, a branch of it (empty for main), and options for this request only. */
record TableRef(String path, String branch, Map<String, String> options) {
    /** Opens the table afresh, with none of Paimon's caches, and with no catalog unless it names one. */
    FileStoreTable open() {
        if (Rest.isNamedBy(this)) {
            return Rest.open(this);
        }
        return Jdbc.isNamedBy(this) ? Jdbc.open(this) : open(files());
    }

    /** On HDFS the options are also the catalog's, such as hadoop-conf-dir. */
    FileIO files() {
        if (!path.startsWith("hdfs:")) {
            return LocalFileIO.create();
        }
        try {
            // An engine logs in before it calls Paimon, for its whole JVM.
            if (options.containsKey("security.kerberos.login.keytab")) {
                System.setProperty("java.security.krb5.conf", options.get("security.kerberos.krb5-conf.path"));
                UserGroupInformation.setConfiguration(CatalogContext.create(Options.fromMap(options)).hadoopConf());
                UserGroupInformation.loginUserFromKeytab(
                        options.get("security.kerberos.login.principal"), options.get("security.kerberos.login.keytab"));
            }
            return FileIO.get(new Path(path), CatalogContext.create(Options.fromMap(options)));
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    FileStoreTable open(FileIO disk) {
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
