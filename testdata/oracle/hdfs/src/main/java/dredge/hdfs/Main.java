package dredge.hdfs;

import java.io.BufferedReader;
import java.io.File;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;

/**
 * Starts a cluster in the folder of the first argument, with the options that follow as key=value,
 * and prints its name nodes' ports. Then it answers each line of standard input, whose words tabs
 * separate, with "ok" or an exception, until that closes.
 */
public final class Main {
    private Main() {}

    public static void main(String[] args) {
        PrintStream replies = System.out;
        System.setOut(System.err);
        int status = 0;
        try {
            Map<String, String> options = new HashMap<>();
            for (int i = 1; i < args.length; i++) {
                String[] pair = args[i].split("=", 2);
                options.put(pair[0], pair[1]);
            }
            Cluster cluster = new Cluster(new File(args[0]), options);
            Commands commands = new Commands(cluster);
            replies.println(cluster.ports());
            BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
            for (String line = in.readLine(); line != null; line = in.readLine()) {
                try {
                    commands.run(line.split("\t"));
                    replies.println("ok");
                } catch (Exception e) {
                    replies.println(e.toString().replace('\n', ' '));
                }
            }
        } catch (Throwable e) {
            e.printStackTrace();
            status = 1;
        }
        // Nothing of the cluster is kept, so it need not stop in order.
        Runtime.getRuntime().halt(status);
    }
}
