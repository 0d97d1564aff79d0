package dredge.hdfs;

import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Files;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.apache.hadoop.crypto.key.KeyProvider;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.SafeModeAction;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.DistributedFileSystem;

/** What a cluster's administrator, and its other users, can do. */
final class Commands {
    private static final String CODING = "XOR-2-1-1024k";

    private final Cluster cluster;
    private final Map<String, FSDataOutputStream> open = new HashMap<>();

    Commands(Cluster cluster) {
        this.cluster = cluster;
    }

    void run(String[] words) throws Exception {
        DistributedFileSystem files = cluster.files();
        Path path = words.length > 1 ? new Path(words[1]) : null;
        switch (words[0]) {
            case "failover" -> cluster.failOver(false);
            case "stopNameNode" -> cluster.failOver(true);
            case "stopDataNode" -> cluster.nodes.stopDataNode(0);
            case "enterSafeMode" -> files.setSafeMode(SafeModeAction.ENTER);
            case "leaveSafeMode" -> files.setSafeMode(SafeModeAction.LEAVE);
            case "mkdir" -> {
                files.mkdirs(path);
                files.setPermission(path, new FsPermission(words[2]));
            }
            case "open" -> {
                FSDataOutputStream out = files.create(path);
                out.write(new byte[100]);
                out.hflush();
                open.put(words[1], out);
            }
            case "reopen" -> open.put(words[1], files.append(path));
            case "close" -> open.remove(words[1]).close();
            case "date" -> date(files, files.getFileStatus(path), Long.parseLong(words[2]));
            case "upload" -> upload(files, java.nio.file.Path.of(words[2]), path);
            case "snapshot" -> {
                files.allowSnapshot(path);
                files.createSnapshot(path, words[2]);
            }
            case "erasureCode" -> {
                files.enableErasureCodingPolicy(CODING);
                files.setErasureCodingPolicy(path, CODING);
            }
            case "encrypt" -> {
                KeyProvider keys = cluster.nodes.getNamesystem(cluster.active()).getProvider();
                keys.createKey("key", new KeyProvider.Options(files.getConf()));
                keys.flush();
                files.createEncryptionZone(path, "key");
            }
            case "expect" -> {
                FileStatus status = files.getFileStatus(path);
                String found = status.getOwner() + " " + status.getPermission() + " " + status.getReplication();
                if (!found.equals(words[2])) {
                    throw new IOException(path + " has the owner, permissions and replication " + found);
                }
            }
            default -> throw new IllegalArgumentException("no command " + words[0]);
        }
    }

    private static void date(DistributedFileSystem files, FileStatus status, long millis) throws IOException {
        files.setTimes(status.getPath(), millis, -1);
        if (status.isDirectory()) {
            for (FileStatus child : files.listStatus(status.getPath())) {
                date(files, child, millis);
            }
        }
    }

    /** Copies a local folder's files with their times, several at once. */
    private static void upload(DistributedFileSystem files, java.nio.file.Path from, Path to) throws IOException {
        List<java.nio.file.Path> sources;
        try (Stream<java.nio.file.Path> all = Files.walk(from)) {
            sources = all.filter(Files::isRegularFile).toList();
        }
        sources.parallelStream().forEach(source -> {
            Path target = new Path(to, from.relativize(source).toString());
            try {
                try (OutputStream out = files.create(target)) {
                    Files.copy(source, out);
                }
                files.setTimes(target, Files.getLastModifiedTime(source).toMillis(), -1);
            } catch (IOException e) {
                throw new java.io.UncheckedIOException(e);
            }
        });
    }
}
