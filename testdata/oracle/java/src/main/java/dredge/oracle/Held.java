package dredge.oracle;

import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.paimon.table.sink.CommitMessage;

/** Commits that are prepared and wait, one for a table at most, so that a test can order a race. */
final class Held {
    private static final Map<String, List<CommitMessage>> BY_PATH = new ConcurrentHashMap<>();

    private Held() {}

    static void hold(TableRef ref, List<CommitMessage> messages) {
        BY_PATH.put(ref.path(), messages);
    }

    record Commit() implements Command {
        @Override
        public Object run(TableRef ref) throws Exception {
            List<CommitMessage> messages = BY_PATH.remove(ref.path());
            if (messages == null) {
                throw new IllegalStateException("no commit is held for " + ref.path());
            }
            Transaction.commit(ref.open(), messages);
            return null;
        }
    }
}
