package dredge.peers;

import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.List;

/**
 * Does one job each time a byte arrives on standard input, and then prints the milliseconds of CPU
 * that the process has used, with the job's answer if it has one. The first round is a cold JVM's,
 * and later ones are a warm one's.
 */
public final class Main {
    private Main() {}

    public static void main(String[] args) {
        PrintStream replies =
                new PrintStream(new FileOutputStream(FileDescriptor.out), true, StandardCharsets.UTF_8);
        System.setOut(System.err);
        int status = 0;
        try {
            for (int request = System.in.read(); request >= 0; request = System.in.read()) {
                String answer = run(args[0], List.of(args).subList(1, args.length), request);
                long cpu = ProcessHandle.current().info().totalCpuDuration().orElseThrow().toMillis();
                replies.println((cpu + " " + answer).strip());
            }
        } catch (Throwable e) {
            e.printStackTrace();
            status = 1;
        }
        // Thread pools would keep the process alive.
        System.exit(status);
    }

    private static String run(String job, List<String> args, int request) throws Exception {
        switch (job) {
            case "cleaner" -> LocalCleaner.run(args);
            case "compactor" -> Compactor.run(args.get(0), Integer.parseInt(args.get(1)));
            case "flink" -> FlinkAction.run(args);
            case "writer" -> FlinkWriter.run(args.get(0), args.get(1), request == 'c');
            case "orders" -> Orders.run(args);
            case "sql" -> Sql.run(args.get(0));
            case "bucket-compactor" -> BucketCompactor.run(args.get(0), Integer.parseInt(args.get(1)), args.get(2).equals("full"));
            // The request is the index of a table.
            case "scan" -> Scanner.scan(args.get(request));
            case "digest" -> {
                return Scanner.digest(args.get(request));
            }
            case "changes" -> {
                return ChangeWriter.run(args.get(0), args.subList(1, args.size()), request);
            }
            default -> throw new IllegalArgumentException("unknown job " + job);
        }
        return "";
    }
}
