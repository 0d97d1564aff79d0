package dredge.hive;

import java.io.File;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.txn.TxnDbUtil;
import org.apache.hadoop.hive.shims.ShimLoader;
import org.apache.hadoop.minikdc.MiniKdc;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.JsonNode;

/** Starts servers in this process. All its metastores share one database. */
final class Servers {
    private static boolean hasLockTables;

    private Servers() {}

    /** Returns the path of krb5.conf. The folder gets a keytab for the user, and one for the metastore. */
    static String kdc(String folder) throws Exception {
        MiniKdc kdc = new MiniKdc(MiniKdc.createConf(), new File(folder));
        kdc.start();
        kdc.createPrincipal(new File(folder, "hive.keytab"), "hive/localhost");
        kdc.createPrincipal(new File(folder, "other.keytab"), "other/localhost");
        kdc.createPrincipal(new File(folder, "user.keytab"), "user");
        return kdc.getKrb5conf().getPath();
    }

    /** Returns at once, before the port is open. */
    static Object metastore(int port, JsonNode properties) throws Exception {
        HiveConf conf = new HiveConf();
        properties.fields().forEachRemaining(property -> conf.set(property.getKey(), property.getValue().asText()));
        if (conf.getBoolVar(HiveConf.ConfVars.METASTORE_USE_THRIFT_SASL)) {
            UserGroupInformation.setConfiguration(conf);
        }
        if (!hasLockTables) {
            TxnDbUtil.prepDb(conf);
            hasLockTables = true;
        }
        new Thread(() -> {
            try {
                HiveMetaStore.startMetaStore(port, ShimLoader.getHadoopThriftAuthBridge(), conf);
            } catch (Throwable e) {
                e.printStackTrace();
                Runtime.getRuntime().halt(1);
            }
        }).start();
        return null;
    }
}
