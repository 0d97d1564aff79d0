package dredge.hive;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.IMetaStoreClient;
import org.apache.hadoop.hive.metastore.api.FieldSchema;
import org.apache.hadoop.hive.metastore.api.ShowLocksRequest;
import org.apache.hadoop.hive.metastore.txn.TxnUtils;
import org.apache.paimon.catalog.CatalogContext;
import org.apache.paimon.catalog.Identifier;
import org.apache.paimon.data.BinaryString;
import org.apache.paimon.data.GenericRow;
import org.apache.paimon.hive.HiveCatalog;
import org.apache.paimon.options.Options;
import org.apache.paimon.schema.Schema;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.paimon.table.Table;
import org.apache.paimon.table.sink.BatchTableCommit;
import org.apache.paimon.table.sink.BatchTableWrite;
import org.apache.paimon.table.sink.BatchWriteBuilder;
import org.apache.paimon.table.source.ReadBuilder;
import org.apache.paimon.types.DataTypes;

/** One request about a table of Paimon's Hive catalog. Its columns are id and dt, by which it is partitioned. */
final class Client {
    private static final Map<JsonNode, HiveCatalog> CATALOGS = new HashMap<>();
    private static final Map<List<Object>, Table> WRITTEN = new HashMap<>();
    private static CompletableFuture<Void> release;
    private static Thread holder;

    private final HiveCatalog catalog;
    private final Identifier name;

    Client(JsonNode request) {
        catalog = CATALOGS.computeIfAbsent(request.get("Catalog"), options ->
                (HiveCatalog) HiveCatalog.createHiveCatalog(CatalogContext.create(Options.fromMap(strings(options)))));
        name = Identifier.fromString(request.get("Table").asText());
    }

    private static Map<String, String> strings(JsonNode object) {
        Map<String, String> all = new HashMap<>();
        object.fields().forEachRemaining(field -> all.put(field.getKey(), field.getValue().asText()));
        return all;
    }

    Object run(String command, JsonNode args) throws Exception {
        IMetaStoreClient metastore = catalog.getHmsClient();
        switch (command) {
            case "create" -> create(strings(args));
            case "register" -> register(metastore, args.get("Location").asText(), args.get("Paimon").asBoolean());
            case "write" -> write(args.get("ID").asLong(), args.get("Partition").asText());
            case "branch" -> branch(args.asText());
            case "markDone" -> catalog.createPartitions(name, List.of(Map.of("dt", args.asText() + ".done")));
            case "lock" -> lock();
            case "unlock" -> unlock();
            case "timeOutLocks" -> timeOutLocks(args);
            case "ids" -> {
                return ids();
            }
            case "partitions" -> {
                return metastore.listPartitionNames(name.getDatabaseName(), name.getTableName(), (short) -1);
            }
            case "locks" -> {
                return metastore.showLocks(new ShowLocksRequest()).getLocks().stream()
                        .map(lock -> lock.getDbname() + "." + lock.getTablename() + " " + lock.getType() + " " + lock.getState())
                        .sorted().toList();
            }
            default -> throw new IllegalArgumentException("no command " + command);
        }
        return null;
    }

    private void create(Map<String, String> options) throws Exception {
        catalog.createDatabase(name.getDatabaseName(), true);
        catalog.createTable(name, Schema.newBuilder()
                .column("id", DataTypes.BIGINT()).column("dt", DataTypes.STRING()).partitionKeys("dt").options(options).build(), false);
    }

    /** Creates an external table with the partitions a and b, by Hive's own client. */
    private void register(IMetaStoreClient metastore, String location, boolean paimon) throws Exception {
        catalog.createDatabase(name.getDatabaseName(), true);
        var table = org.apache.hadoop.hive.ql.metadata.Table.getEmptyTable(name.getDatabaseName(), name.getTableName());
        table.getSd().setCols(List.of(new FieldSchema("id", "bigint", null)));
        table.setPartitionKeys(List.of(new FieldSchema("dt", "string", null)));
        table.getSd().setLocation(location);
        if (paimon) {
            table.getSd().setInputFormat("org.apache.paimon.hive.mapred.PaimonInputFormat");
            table.getSd().setOutputFormat("org.apache.paimon.hive.mapred.PaimonOutputFormat");
        }
        table.setTableType("EXTERNAL_TABLE");
        table.putToParameters("EXTERNAL", "TRUE");
        metastore.createTable(table);
        for (String dt : List.of("a", "b")) {
            metastore.appendPartition(name.getDatabaseName(), name.getTableName(), List.of(dt));
        }
    }

    private void write(long id, String partition) throws Exception {
        List<Object> key = List.of(catalog, name);
        if (!WRITTEN.containsKey(key)) {
            WRITTEN.put(key, catalog.getTable(name));
        }
        BatchWriteBuilder builder = WRITTEN.get(key).newBatchWriteBuilder();
        BatchTableWrite write = builder.newWrite();
        BatchTableCommit commit = builder.newCommit();
        write.write(GenericRow.of(id, BinaryString.fromString(partition)));
        commit.commit(write.prepareCommit());
        write.close();
        commit.close();
    }

    private void branch(String branch) throws Exception {
        Table table = catalog.getTable(name);
        table.createTag(branch);
        table.createBranch(branch, branch);
    }

    private List<Long> ids() throws Exception {
        ReadBuilder builder = catalog.getTable(name).newReadBuilder();
        List<Long> ids = new ArrayList<>();
        builder.newRead().createReader(builder.newScan().plan()).forEachRemaining(row -> ids.add(row.getLong(0)));
        ids.sort(null);
        return ids;
    }

    /** Takes the lock that a commit would, and keeps it until unlock. */
    private void lock() throws Exception {
        CompletableFuture<Void> held = new CompletableFuture<>();
        release = new CompletableFuture<>();
        holder = new Thread(() -> {
            try {
                catalog.runWithLock(name, () -> held.complete(null) ? release.join() : null);
            } catch (Exception e) {
                held.completeExceptionally(e);
            }
        });
        holder.start();
        held.join();
    }

    private static void unlock() throws InterruptedException {
        release.complete(null);
        holder.join();
    }

    /** Does what the metastore's housekeeping does from time to time, under the given properties. */
    private static void timeOutLocks(JsonNode properties) {
        HiveConf conf = new HiveConf();
        strings(properties).forEach(conf::set);
        TxnUtils.getTxnStore(conf).performTimeOuts();
    }
}
