package dredge.hive;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.ObjectMapper;

/** Answers JSON lines from standard input, one at a time, until it closes. */
public final class Main {
    private static final ObjectMapper JSON = new ObjectMapper();

    private Main() {}

    public static void main(String[] args) throws Exception {
        PrintStream replies = System.out;
        // Whatever a library prints must not be taken for a reply.
        System.setOut(System.err);
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        // This thread only reads, so that a request which hangs cannot outlive the test.
        ExecutorService worker = Executors.newSingleThreadExecutor();
        for (String line = in.readLine(); line != null; line = in.readLine()) {
            JsonNode request = JSON.readTree(line);
            worker.execute(() -> replies.println(answer(request)));
        }
        Runtime.getRuntime().halt(0);
    }

    private static JsonNode answer(JsonNode request) {
        try {
            return JSON.createObjectNode().set("Result", JSON.valueToTree(run(request)));
        } catch (Throwable e) {
            e.printStackTrace();
            return JSON.createObjectNode().put("Error", e.toString());
        }
    }

    private static Object run(JsonNode request) throws Exception {
        JsonNode args = request.path("Args");
        String command = request.get("Command").asText();
        return switch (command) {
            case "kdc" -> Servers.kdc(args.asText());
            case "serve" -> Servers.metastore(args.get("Port").asInt(), args.get("Properties"));
            default -> new Client(request).run(command, args);
        };
    }
}
