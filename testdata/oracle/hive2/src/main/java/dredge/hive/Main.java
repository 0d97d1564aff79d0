package dredge.hive;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Collections;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.ObjectMapper;

/** Answers JSON lines from standard input, one at a time, until it closes. */
public final class Main {
    static final ObjectMapper JSON = new ObjectMapper();

    private Main() {}

    public static void main(String[] args) throws Exception {
        PrintStream replies = System.out;
        // Whatever a library prints must not be taken for a reply.
        System.setOut(System.err);
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = in.readLine(); line != null; line = in.readLine()) {
            try {
                replies.println(JSON.writeValueAsString(Collections.singletonMap("Result", run(JSON.readTree(line)))));
            } catch (Throwable e) {
                e.printStackTrace();
                replies.println(JSON.writeValueAsString(Collections.singletonMap("Error", e.toString())));
            }
        }
        Runtime.getRuntime().halt(0);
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
