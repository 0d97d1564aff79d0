package dredge.peers;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.StringJoiner;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.execution.JobClient;
import org.apache.flink.core.execution.SavepointFormatType;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.runtime.typeutils.InternalTypeInfo;
import org.apache.flink.types.RowKind;
import org.apache.flink.util.Collector;
import org.apache.paimon.flink.LogicalTypeConversion;
import org.apache.paimon.flink.sink.FlinkSinkBuilder;
import org.apache.paimon.fs.Path;
import org.apache.paimon.fs.local.LocalFileIO;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.FileStoreTableFactory;
import org.apache.paimon.table.source.Split;
import org.apache.paimon.table.source.StreamTableScan;

/**
 * One streaming job that writes the changes it is sent to several tables of (BIGINT, BIGINT, STRING),
 * and a streaming reader of each table. The job may not restart, so any failure in it fails a request.
 *
 * <p>A change is spelt like {@code +I,7,1,text}, and a list of them has spaces between.
 */
final class ChangeWriter {
    private static final BlockingQueue<String> PENDING = new LinkedBlockingQueue<>();

    private static ChangeWriter running;

    private final List<FileStoreTable> tables = new ArrayList<>();
    private final List<StreamTableScan> scans = new ArrayList<>();
    private final JobClient job;
    private final Future<?> result;

    /**
     * The request 'w' writes the line of changes that follows it, 's' commits them all and stops the job,
     * and 'r' returns what the readers have not yet seen, with a semicolon between tables.
     */
    static String run(String savepoints, List<String> paths, int request) throws Exception {
        if (running == null) {
            running = new ChangeWriter(paths);
        }
        switch (request) {
            case 'w' -> running.write();
            case 's' -> running.stop(savepoints);
            case 'r' -> {
                return running.read();
            }
            default -> throw new IllegalArgumentException("unknown request " + request);
        }
        return "";
    }

    private ChangeWriter(List<String> paths) throws Exception {
        for (String path : paths) {
            FileStoreTable table = FileStoreTableFactory.create(LocalFileIO.create(), new Path(path));
            StreamTableScan scan = table.newReadBuilder().newStreamScan();
            scan.restore(1L);
            tables.add(table);
            scans.add(scan);
        }
        Configuration flink = FlinkAction.onLoopback();
        flink.setString("parallelism.default", "1");
        flink.setString("restart-strategy.type", "none");
        flink.setString("execution.checkpointing.interval", "500 ms");
        StreamExecutionEnvironment env = StreamExecutionEnvironment.createLocalEnvironment(flink);
        // The numbers only give the job turns, between which it can take a checkpoint.
        DataStream<RowData> changes = env.fromSequence(0, Integer.MAX_VALUE)
                .flatMap(ChangeWriter::emit, InternalTypeInfo.of(LogicalTypeConversion.toLogicalType(tables.get(0).rowType())));
        for (FileStoreTable table : tables) {
            new FlinkSinkBuilder(table).forRowData(changes).build();
        }
        job = env.executeAsync();
        result = job.getJobExecutionResult();
    }

    private static void emit(long turn, Collector<RowData> out) throws InterruptedException {
        String line = PENDING.poll(20, TimeUnit.MILLISECONDS);
        if (line == null) {
            return;
        }
        for (String change : line.split(" ")) {
            String[] parts = change.split(",");
            RowKind kind = RowKind.fromByteValue(org.apache.paimon.types.RowKind.fromShortString(parts[0]).toByteValue());
            out.collect(GenericRowData.ofKind(kind, Long.valueOf(parts[1]), Long.valueOf(parts[2]), StringData.fromString(parts[3])));
        }
    }

    /** Returns once the job has taken the changes, which it emits before its next checkpoint. */
    private void write() throws Exception {
        StringBuilder line = new StringBuilder();
        for (int c = System.in.read(); c != '\n' && c >= 0; c = System.in.read()) {
            line.append((char) c);
        }
        PENDING.add(line.toString());
        while (!PENDING.isEmpty()) {
            if (result.isDone()) {
                throw new IllegalStateException("the job has ended: " + result.get());
            }
            Thread.sleep(5);
        }
    }

    private void stop(String savepoints) throws Exception {
        job.stopWithSavepoint(false, savepoints, SavepointFormatType.CANONICAL).get();
        result.get();
    }

    private String read() throws IOException {
        StringJoiner all = new StringJoiner(";");
        for (int i = 0; i < tables.size(); i++) {
            all.add(catchUp(tables.get(i), scans.get(i)));
        }
        return all.toString();
    }

    private static String catchUp(FileStoreTable table, StreamTableScan scan) throws IOException {
        StringJoiner seen = new StringJoiner(" ");
        Long before;
        do {
            before = scan.checkpoint();
            for (Split split : scan.plan().splits()) {
                table.newRead().createReader(split).forEachRemaining(row ->
                        seen.add(row.getRowKind().shortString() + "," + row.getLong(0) + "," + row.getLong(1) + "," + row.getString(2)));
            }
        } while (!scan.checkpoint().equals(before));
        return seen.toString();
    }
}
