package dredge.oracle;

import java.util.HashMap;
import java.util.Map;
import org.apache.paimon.catalog.Catalog;
import org.apache.paimon.catalog.CatalogContext;
import org.apache.paimon.catalog.Identifier;
import org.apache.paimon.options.Options;
import org.apache.paimon.rest.RESTApi;
import org.apache.paimon.rest.RESTCatalog;
import org.apache.paimon.schema.Schema;
import org.apache.paimon.table.FileStoreTable;

/**
 * Tables of a REST catalog, whose options are those of a {@link TableRef} that start with "rest:".
 * The path is then "database/table".
 */
final class Rest {
    private static final String PREFIX = "rest:";

    private Rest() {}

    static boolean isNamedBy(TableRef ref) {
        return ref.options().containsKey(PREFIX + "uri");
    }

    static void create(TableRef ref, Schema schema) throws Exception {
        Catalog catalog = catalog(ref);
        catalog.createDatabase(identifier(ref).getDatabaseName(), true);
        catalog.createTable(identifier(ref), schema, false);
    }

    static FileStoreTable open(TableRef ref) {
        Map<String, String> options = new HashMap<>(ref.options());
        options.keySet().removeIf(key -> key.startsWith(PREFIX));
        try {
            return ((FileStoreTable) catalog(ref).getTable(identifier(ref))).copy(options);
        } catch (Catalog.TableNotExistException e) {
            throw new IllegalArgumentException(e);
        }
    }

    private static Identifier identifier(TableRef ref) {
        String[] names = ref.path().split("/", 2);
        return new Identifier(names[0], names[1], ref.branch().isEmpty() ? null : ref.branch());
    }

    private static Options options(TableRef ref) {
        Options options = new Options();
        ref.options().forEach((key, value) -> {
            if (key.startsWith(PREFIX)) {
                options.set(key.substring(PREFIX.length()), value);
            }
        });
        return options;
    }

    private static Catalog catalog(TableRef ref) {
        return new RESTCatalog(CatalogContext.create(options(ref)));
    }

    /** Sends requests with names in the path, with a query and with a body, for their signatures. */
    record Call(String database, String table, String pageToken) implements Command {
        @Override
        public Object run(TableRef ref) {
            RESTApi api = new RESTApi(options(ref));
            api.listBranches(Identifier.create(database, table));
            api.listTablesPaged(database, 7, pageToken, null, null);
            api.createDatabase(database, Map.of());
            return null;
        }
    }
}
