package dredge.hdfs;

import java.io.File;
import java.io.IOException;
import java.util.Map;
import java.util.Properties;
import java.util.StringJoiner;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.hdfs.MiniDFSNNTopology;
import org.apache.hadoop.minikdc.MiniKdc;
import org.apache.hadoop.security.UserGroupInformation;

/** Real name nodes and data nodes in this JVM. An option with a dot in its key is Hadoop's. */
final class Cluster {
    final MiniDFSCluster nodes;
    private MiniKdc kdc;
    private int active;

    Cluster(File dir, Map<String, String> options) throws Exception {
        Configuration conf = new HdfsConfiguration();
        conf.set("hadoop.security.key.provider.path", "jceks://file" + new File(dir, "keys.jceks"));
        if (Boolean.parseBoolean(options.get("kerberos"))) {
            secure(dir, conf);
        }
        options.forEach((key, value) -> {
            if (key.contains(".")) {
                conf.set(key, value);
            }
        });
        MiniDFSCluster.Builder builder = new MiniDFSCluster.Builder(conf, new File(dir, "dfs"))
                .numDataNodes(Integer.parseInt(options.get("dataNodes")));
        boolean standby = Boolean.parseBoolean(options.get("standby"));
        if (standby) {
            builder.nnTopology(MiniDFSNNTopology.simpleHATopology());
        }
        nodes = builder.build();
        if (standby) {
            nodes.transitionToActive(0);
        }
        nodes.waitActive();
    }

    private void secure(File dir, Configuration conf) throws Exception {
        Properties settings = MiniKdc.createConf();
        settings.setProperty(MiniKdc.MIN_TICKET_LIFETIME, "1");
        kdc = new MiniKdc(settings, dir);
        kdc.start();
        File keytab = new File(dir, "hdfs.keytab");
        kdc.createPrincipal(keytab, "hdfs/localhost", "HTTP/localhost");
        kdc.createPrincipal(new File(dir, "user.keytab"), "lake");
        String realm = "@" + kdc.getRealm();
        for (String node : new String[] {"namenode", "datanode"}) {
            conf.set("dfs." + node + ".kerberos.principal", "hdfs/localhost" + realm);
            conf.set("dfs." + node + ".keytab.file", keytab.getPath());
        }
        conf.set("dfs.web.authentication.kerberos.principal", "HTTP/localhost" + realm);
        conf.set("hadoop.security.authentication", "kerberos");
        conf.setBoolean("dfs.block.access.token.enable", true);
        conf.setBoolean("ignore.secure.ports.for.testing", true);
        UserGroupInformation.setConfiguration(conf);
    }

    /** The KDC's port, or 0, and then each name node's. */
    String ports() {
        StringJoiner ports = new StringJoiner(" ").add(String.valueOf(kdc == null ? 0 : kdc.getPort()));
        for (int i = 0; i < nodes.getNumNameNodes(); i++) {
            ports.add(String.valueOf(nodes.getNameNodePort(i)));
        }
        return ports.toString();
    }

    /** The file system of the active name node, as its superuser. */
    DistributedFileSystem files() throws IOException {
        return nodes.getFileSystem(active);
    }

    int active() {
        return active;
    }

    /** Makes the other name node active. This one stands by, or has first stopped. */
    void failOver(boolean stop) throws IOException {
        if (stop) {
            nodes.shutdownNameNode(active);
        } else {
            nodes.transitionToStandby(active);
        }
        active = 1 - active;
        nodes.transitionToActive(active);
    }
}
