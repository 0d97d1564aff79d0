package dredge.peers;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;

/** Flink SQL on a warehouse, in streaming mode. A job may not restart, so any failure fails its request. */
final class Sql {
    private static TableEnvironment tables;

    private Sql() {}

    /** Runs the statement on the line that follows the request, and waits for its job to end. */
    static void run(String warehouse) throws Exception {
        if (tables == null) {
            Configuration flink = FlinkAction.onLoopback();
            flink.setString("parallelism.default", "1");
            flink.setString("restart-strategy.type", "none");
            flink.setString("execution.checkpointing.interval", "1 s");
            flink.setString("table.exec.sink.upsert-materialize", "NONE");
            tables = StreamTableEnvironment.create(StreamExecutionEnvironment.createLocalEnvironment(flink));
            tables.executeSql("CREATE CATALOG lake WITH ('type' = 'paimon', 'warehouse' = '" + warehouse + "')");
            tables.useCatalog("lake");
        }
        tables.executeSql(readLine()).await();
    }

    private static String readLine() throws IOException {
        ByteArrayOutputStream line = new ByteArrayOutputStream();
        for (int b = System.in.read(); b >= 0 && b != '\n'; b = System.in.read()) {
            line.write(b);
        }
        return line.toString(StandardCharsets.UTF_8);
    }
}
